cmake_minimum_required(VERSION 3.25)
project(assay VERSION 0.1.0 LANGUAGES CXX)

option(ASSAY_TESTS "Build the tests" OFF)
option(ASSAY_FUZZ "Build the fuzz targets with libFuzzer (clang only)" OFF)
option(ASSAY_WERROR "Treat compiler warnings as errors" OFF)
set(ASSAY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(cmake/settings.cmake)
include(cmake/targets.cmake)

set(layers base formats text graph backends models engine measure api cli)
foreach(layer IN LISTS layers)
  add_subdirectory(src/${layer})
endforeach()

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests/support)
  foreach(layer IN LISTS layers)
    add_subdirectory(tests/${layer})
  endforeach()
endif()
