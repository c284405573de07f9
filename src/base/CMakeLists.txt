find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

assay_library(base
  SOURCES
    byte_size.cpp
    coded_tensor.cpp
    cpu_features.cpp
    dtype.cpp
    encoding.cpp
    environment.cpp
    error.cpp
    file_lock.cpp
    input_file.cpp
    interrupt.cpp
    json.cpp
    known_encodings.cpp
    machine.cpp
    output_file.cpp
    portable_math.cpp
    q8.cpp
    random_coded_tensor.cpp
    region.cpp
    small_floats.cpp
    tensor_source.cpp
    tensor_views.cpp
    terminal.cpp
    thread_pool.cpp
    utf8.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
