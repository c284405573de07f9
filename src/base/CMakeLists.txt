find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

assay_library(base
  SOURCES
    byte_size.cpp
    cpu_features.cpp
    dtype.cpp
    environment.cpp
    error.cpp
    file_lock.cpp
    input_file.cpp
    interrupt.cpp
    json.cpp
    machine.cpp
    output_file.cpp
    portable_math.cpp
    region.cpp
    tensor_source.cpp
    terminal.cpp
    thread_pool.cpp
    utf8.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
