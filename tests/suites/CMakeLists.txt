assay_test(suites SOURCES suites_test.cpp LIBRARIES assay_suites assay_reference)
