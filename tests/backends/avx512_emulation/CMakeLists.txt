# Lets a machine with only AVX2 run the AVX-512 kernels' own source, 16 lanes wide, through lower.py.

add_library(assay_emulated_instructions OBJECT EXCLUDE_FROM_ALL instructions.cpp)
target_compile_options(assay_emulated_instructions PRIVATE -mavx512f -mavx512bw -mfma -mf16c)
add_library(assay_emulated_features OBJECT EXCLUDE_FROM_ALL features.cpp)
foreach(part instructions features)
  target_link_libraries(assay_emulated_${part} PRIVATE assay_base)
endforeach()

if(ASSAY_EMULATE_AVX512)
  set_target_properties(assay_cpu_avx512 assay_emulated_instructions PROPERTIES
    CXX_COMPILER_LAUNCHER "python3;${CMAKE_CURRENT_SOURCE_DIR}/lower.py")
  foreach(test backends same_bits)
    target_sources(${test}_test PRIVATE
      $<TARGET_OBJECTS:assay_emulated_instructions> $<TARGET_OBJECTS:assay_emulated_features>)
  endforeach()
endif()
