find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

assay_library(base
  SOURCES
    byte_size.cpp
    cpu_features.cpp
    dtype.cpp
    environment.cpp
    error.cpp
    input_file.cpp
    json.cpp
    machine.cpp
    portable_math.cpp
    region.cpp
    tensor_source.cpp
    thread_pool.cpp
    utf8.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
