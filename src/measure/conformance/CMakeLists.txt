assay_library(conformance
  SOURCES
    attention_cases.cpp
    conformance.cpp
    error_bounds.cpp
    linear_cases.cpp
    paged_batches.cpp
    rounding_model.cpp
    row_cases.cpp
    script.cpp
  PUBLIC assay_graph)
