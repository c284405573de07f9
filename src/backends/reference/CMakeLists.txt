assay_library(reference
  SOURCES
    attention.cpp
    evaluate.cpp
    kv_cache.cpp
    movement.cpp
    reference_backend.cpp
  PUBLIC assay_graph)
