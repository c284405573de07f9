assay_library(formats
  SOURCES
    checkpoint.cpp
    config_file.cpp
    folder.cpp
    gguf/file_names.cpp
    python_json.cpp
    safetensors.cpp
    safetensors_header.cpp
    untrusted_text.cpp
    weight_files.cpp
  PUBLIC assay_base)

assay_library(gguf
  SOURCES
    gguf/architectures.cpp
    gguf/file_bytes.cpp
    gguf/gguf_model.cpp
    gguf/header.cpp
    gguf/metadata.cpp
    gguf/model_keys.cpp
    gguf/renamed_tensors.cpp
    gguf/rope_config.cpp
    gguf/stored_tensor.cpp
    gguf/tensor_types.cpp
    gguf/vocabulary.cpp
  PUBLIC assay_formats)

assay_library(quantize SOURCES quantize/group_search.cpp quantize/quantize.cpp PUBLIC assay_base)

find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)

assay_library(hub
  SOURCES
    hub/cache.cpp
    hub/checksum.cpp
    hub/client.cpp
    hub/download.cpp
    hub/gguf_files.cpp
    hub/http.cpp
    hub/hub_source.cpp
    hub/model_id.cpp
    hub/protocol.cpp
    hub/refusal.cpp
    hub/settings.cpp
    model_source.cpp
  PUBLIC assay_formats assay_gguf
  PRIVATE CURL::libcurl OpenSSL::Crypto)
