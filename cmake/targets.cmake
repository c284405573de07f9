# The three kinds of target: a library of the product, a test program and a fuzzer.

# assay_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes assay_NAME.
function(assay_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(assay_${name} STATIC ${arg_SOURCES})
  target_include_directories(assay_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(assay_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# assay_test(NAME SOURCES ... LIBRARIES ...) makes NAME_test and registers each of its cases with CTest.
function(assay_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE assay_test_support ${arg_LIBRARIES})
  # Test bodies are large and run once, so optimizing them costs more than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS ${name})
endfunction()

if(ASSAY_FUZZ)
  add_custom_target(fuzzers)
endif()

# assay_fuzzer(NAME SOURCES ... LIBRARIES ...) makes NAME_fuzz. Without ASSAY_FUZZ it is only compiled.
function(assay_fuzzer name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  if(ASSAY_FUZZ)
    add_executable(${name}_fuzz ${arg_SOURCES})
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name}_fuzz)
    set_target_properties(${name}_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  else()
    add_library(${name}_fuzz OBJECT ${arg_SOURCES})
  endif()
  target_include_directories(${name}_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_fuzz PRIVATE ${arg_LIBRARIES})
endfunction()
