assay_library(models
  SOURCES
    blocks.cpp
    config_fields.cpp
    decoder.cpp
    decoder_graph.cpp
    families/gpt2.cpp
    families/llama.cpp
    families/mistral.cpp
    families/phi3.cpp
    families/qwen2.cpp
    families/qwen3.cpp
    rope.cpp
    rotary_stack.cpp
    token_tables.cpp
    weights.cpp
    windows.cpp
  PUBLIC assay_formats assay_graph)
