assay_library(measure
  SOURCES
    bench.cpp
    limits.cpp
    limits_suite.cpp
    model_cases.cpp
    model_driver.cpp
    model_suite.cpp
    report.cpp
    report_json.cpp
    report_table.cpp
    timing.cpp
  PUBLIC assay_engine assay_graph)

add_subdirectory(conformance)
