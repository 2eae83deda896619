find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
list(FILTER test_sources EXCLUDE REGEX "/tests/cuda/")
add_executable(kernlet_tests ${test_sources})
target_include_directories(kernlet_tests PRIVATE .)
target_link_libraries(kernlet_tests PRIVATE kernlet kernlet_options kernlet_json GTest::gtest_main)
add_test(NAME kernlet_tests COMMAND kernlet_tests --gtest_brief=1)

add_subdirectory(cuda)
