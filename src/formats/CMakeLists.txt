assay_library(formats
  SOURCES
    checkpoint.cpp
    config_file.cpp
    folder.cpp
    python_json.cpp
    safetensors.cpp
    safetensors_header.cpp
    untrusted_text.cpp
    weight_files.cpp
  PUBLIC assay_base)

find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)

assay_library(hub
  SOURCES
    hub/cache.cpp
    hub/checksum.cpp
    hub/client.cpp
    hub/download.cpp
    hub/http.cpp
    hub/hub_source.cpp
    hub/model_id.cpp
    hub/protocol.cpp
    hub/refusal.cpp
    hub/settings.cpp
    model_source.cpp
  PUBLIC assay_formats
  PRIVATE CURL::libcurl OpenSSL::Crypto)
