# Only the code that a file's contents steer gives the fuzzer its signal.
set(steered ${sources})
list(FILTER steered INCLUDE REGEX "/src/(formats|loaders|models)/")
set_property(SOURCE ${steered} DIRECTORY "${PROJECT_SOURCE_DIR}" APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

foreach(target gguf safetensors language_model policy)
  add_executable(fuzz_${target} ${target}.cc input.cc)
  target_link_libraries(fuzz_${target} PRIVATE kernlet_internal)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
