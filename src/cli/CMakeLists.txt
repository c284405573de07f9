find_package(CLI11 REQUIRED)
pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)

assay_library(cli
  SOURCES
    batch_command.cpp
    bench_command.cpp
    chat_command.cpp
    check_command.cpp
    compare_command.cpp
    console.cpp
    flag_values.cpp
    inspect_command.cpp
    line_reader.cpp
    options.cpp
    profile_command.cpp
    quantize_command.cpp
    reply_display.cpp
    run_command.cpp
    score_command.cpp
    text_input.cpp
    tokenize_command.cpp
  PUBLIC assay_api
  PRIVATE assay_check assay_compare assay_measure assay_profile assay_suites CLI11::CLI11 PkgConfig::LIBEDIT)
# It runs once, and optimizing CLI11 would take longer than any other file.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(assay main.cpp)
target_link_libraries(assay PRIVATE assay_cli)
set_target_properties(assay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
