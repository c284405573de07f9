assay_test(backends
  SOURCES
    conformance_test.cpp
    damaged_backend.cpp
    fused_bits_test.cpp
    program_test.cpp
    pytorch_test.cpp
    reference_test.cpp
  LIBRARIES assay_conformance assay_cpu assay_reference assay_test_graphs)
