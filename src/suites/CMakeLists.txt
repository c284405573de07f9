assay_library(suites
  SOURCES
    block_suite.cpp
    check.cpp
    head_suite.cpp
    ops_suite.cpp
    problem.cpp
    rope_suite.cpp
    runner.cpp
  PUBLIC assay_compute assay_measure)
