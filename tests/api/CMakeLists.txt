assay_test(api SOURCES reply_text_test.cpp settings_test.cpp thinking_test.cpp LIBRARIES assay_api)
assay_fuzzer(batch SOURCES batch_fuzz.cpp LIBRARIES assay_api)
assay_test(graph_api SOURCES graph_api_test.cpp LIBRARIES assay::compute)
