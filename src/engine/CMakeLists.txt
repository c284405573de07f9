assay_library(engine
  SOURCES
    batch_runner.cpp
    budget.cpp
    engine.cpp
    generation_defaults.cpp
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

# Apart, so that the engine itself needs no tokenizer.
assay_library(reply_text SOURCES reply_text.cpp thinking.cpp PUBLIC assay_tokenizer)
