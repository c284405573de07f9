find_package(simdjson REQUIRED)
pkg_check_modules(oniguruma REQUIRED IMPORTED_TARGET GLOBAL oniguruma)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

assay_library(tokenizer
  SOURCES
    added_tokens.cpp
    bpe.cpp
    byte_spelling.cpp
    characters.cpp
    decoder.cpp
    json_node.cpp
    merges.cpp
    model.cpp
    normalizer.cpp
    pattern.cpp
    post_processor.cpp
    pre_tokenizer.cpp
    regex.cpp
    scanners.cpp
    stream_decoder.cpp
    tokenizer.cpp
    tokenizer_json.cpp
    unicode_forms.cpp
    vocabulary.cpp
    word_encoder.cpp
  PUBLIC assay_base
  PRIVATE simdjson::simdjson PkgConfig::oniguruma PkgConfig::utf8proc)
