foreach(example linear matmul generate control_loop)
  add_executable(example_${example} ${example}.cc)
  target_link_libraries(example_${example} PRIVATE kernlet::kernlet kernlet_options)
endforeach()
# The Python tests run the last two, since they need models.
add_test(NAME example_linear COMMAND example_linear)
set_tests_properties(example_linear PROPERTIES PASS_REGULAR_EXPRESSION "^32 from linear/q4_0/")
add_test(NAME example_matmul COMMAND example_matmul)
set_tests_properties(example_matmul PROPERTIES PASS_REGULAR_EXPRESSION "^35 from gemm/f32/.*/prepacked\n32 from gemm/")
