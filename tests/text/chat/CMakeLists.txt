assay_test(chat SOURCES chat_template_test.cpp jinja_test.cpp LIBRARIES assay_chat)
assay_fuzzer(jinja SOURCES jinja_fuzz.cpp LIBRARIES assay_chat)
