# Parsing the standard library is about a tenth of the build. clang-tidy cannot read GCC's precompiled headers, and
# the sanitizers' flags differ between files.
function(kernlet_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_EXPORT_COMPILE_COMMANDS AND NOT KERNLET_SANITIZE)
    target_precompile_headers(${target} PRIVATE <array> <atomic> <memory> <optional> <span> <string_view> ${ARGN})
  endif()
endfunction()
