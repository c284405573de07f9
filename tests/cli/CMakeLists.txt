# The test_*.py files drive the built program: ASSAY_PROGRAM=build/assay pytest tests/cli
assay_test(cli SOURCES cli_test.cpp LIBRARIES assay_cli)
assay_fuzzer(flags SOURCES flags_fuzz.cpp LIBRARIES assay_cli)
