assay_library(formats
  SOURCES
    checkpoint.cpp
    config_file.cpp
    safetensors.cpp
    safetensors_header.cpp
    untrusted_text.cpp
    weight_files.cpp
  PUBLIC assay_base)
