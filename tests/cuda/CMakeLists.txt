set(common device_test.cc kernel_test.cc model_test.cc ../support/allocations.cc ../support/policy_files.cc)

if(KERNLET_CUDA)
  add_executable(kernlet_gpu_tests ${common})
  target_include_directories(kernlet_gpu_tests PRIVATE ..)
  target_link_libraries(kernlet_gpu_tests PRIVATE kernlet_internal GTest::gtest_main)
endif()

# The same tests and the same back end, on the host. Its objects come before the library's own.
add_executable(kernlet_stand_in_tests EXCLUDE_FROM_ALL
  ${common} stand_in_test.cc stand_in/runtime.cc stand_in/threads.cc ${cuda_sources} ${cuda_kernels})
set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
target_include_directories(kernlet_stand_in_tests PRIVATE .. stand_in)
target_link_libraries(kernlet_stand_in_tests PRIVATE kernlet_internal GTest::gtest_main)
set(sanitizers -fsanitize=address,alignment,bounds,integer-divide-by-zero,shift,signed-integer-overflow)
target_compile_options(kernlet_stand_in_tests PRIVATE
  ${sanitizers} -fno-sanitize-recover=all -O1 -g1 -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_options(kernlet_stand_in_tests PRIVATE ${sanitizers})
# It switches stacks, which neither ASan nor a shadow stack would follow.
set_source_files_properties(stand_in/threads.cc PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")
