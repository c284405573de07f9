# The bodies of include/assay. A program that uses only graphs links no more than this.
assay_library(compute
  SOURCES
    backends.cpp
    device.cpp
    formats.cpp
    graph.cpp
    session.cpp
  PRIVATE assay_cpu assay_formats assay_quantize assay_reference)
add_library(assay::compute ALIAS assay_compute)
