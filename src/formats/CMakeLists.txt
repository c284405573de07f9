assay_library(formats
  SOURCES
    checkpoint.cpp
    config_file.cpp
    safetensors.cpp
    safetensors_header.cpp
    untrusted_text.cpp
    weight_files.cpp
  PUBLIC assay_base)

target_sources(assay_base PRIVATE ../base/file_lock.cpp ../base/output_file.cpp)

# A cross build seldom has libcurl and OpenSSL for its target, and the kernels' tests need neither.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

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
