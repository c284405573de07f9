# The bodies of include/assay. A program that uses only graphs links no more than this.
assay_library(compute
  SOURCES
    device.cpp
    formats.cpp
    graph.cpp
    session.cpp
  PRIVATE assay_cpu assay_reference)
add_library(assay::compute ALIAS assay_compute)
