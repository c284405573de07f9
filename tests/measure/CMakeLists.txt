assay_test(measure SOURCES bench_test.cpp model_suite_test.cpp LIBRARIES assay_measure assay_reference)
