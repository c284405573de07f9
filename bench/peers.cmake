# Injected into llama.cpp's build by peers.py. Its option parser, chat code and HTTP client are slow to compile
# and never run under the clock, so they alone are left unoptimized.
foreach(target IN ITEMS llama-common cpp-httplib)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL target_compile_options ${target} PRIVATE -O0)")
endforeach()

# Each library keeps its own copies of templates, so the unoptimized ones never stand in for them.
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,-Bsymbolic-functions")
