assay_library(reference
  SOURCES
    evaluate.cpp
    kv_cache.cpp
    reference_backend.cpp
  PUBLIC assay_graph)
