assay_library(conformance
  SOURCES
    attention_cases.cpp
    choices.cpp
    coded_weights.cpp
    conformance.cpp
    dense_attention_cases.cpp
    error_bounds.cpp
    expert_cases.cpp
    linear_cases.cpp
    movement_cases.cpp
    paged_batches.cpp
    quantized_cases.cpp
    rounding_model.cpp
    row_cases.cpp
    script.cpp
    top_k_cases.cpp
  PUBLIC assay_graph)
