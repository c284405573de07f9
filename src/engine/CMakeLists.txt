assay_library(engine
  SOURCES
    batch_runner.cpp
    budget.cpp
    engine.cpp
    kv_cache.cpp
    logit_row.cpp
    non_finite.cpp
    page_pool.cpp
    prefix_cache.cpp
    request.cpp
    sampler.cpp
    scheduler.cpp
    sequence.cpp
    sequence_kv.cpp
  PUBLIC assay_models)
