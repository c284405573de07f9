assay_test(base
  SOURCES
    encoding_test.cpp
    input_file_test.cpp
    json_test.cpp
    machine_test.cpp
    numbers_test.cpp
    q8_test.cpp
    small_floats_test.cpp
    tensor_source_test.cpp
    utf8_test.cpp
  LIBRARIES assay_base)

assay_fuzzer(json SOURCES json_fuzz.cpp LIBRARIES assay_base)
assay_fuzzer(utf8 SOURCES utf8_fuzz.cpp LIBRARIES assay_base)

# A program of its own, small enough to build for TSan.
assay_test(threads SOURCES thread_pool_test.cpp LIBRARIES assay_base)
