assay_library(api
  SOURCES
    batch_file.cpp
    checkpoint_layout.cpp
    compute.cpp
    conversation.cpp
    generator.cpp
    head_capture.cpp
    inspection.cpp
    layer_groups.cpp
    model.cpp
    model_files.cpp
    model_text.cpp
    policy.cpp
    prompts.cpp
    quantize_model.cpp
    reply.cpp
    score.cpp
    version.cpp
  PUBLIC assay_chat assay_engine assay_gguf_text assay_hub assay_reply_text assay_tokenizer
  PRIVATE assay_compute)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS ASSAY_VERSION="${PROJECT_VERSION}")

add_subdirectory(public)
