assay_library(compare
  SOURCES
    comparison.cpp
    comparison_output.cpp
    judgement.cpp
    machine_drift.cpp
    saved_run.cpp
  PUBLIC assay_measure
  PRIVATE assay_formats)
