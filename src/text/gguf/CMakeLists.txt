assay_library(gguf_text
  SOURCES gguf_text.cpp pipelines.cpp tokenizer_json.cpp
  PUBLIC assay_chat assay_gguf assay_tokenizer)
