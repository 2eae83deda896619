# The system's GoogleTest is built for the system, so a cross build compiles its source.
if(KERNLET_GOOGLETEST_SOURCE)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  set(BUILD_SHARED_LIBS OFF)
  add_subdirectory("${KERNLET_GOOGLETEST_SOURCE}" googletest EXCLUDE_FROM_ALL)
  set_target_properties(gtest gtest_main PROPERTIES
    INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${KERNLET_GOOGLETEST_SOURCE}/googletest/include")
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
list(FILTER test_sources EXCLUDE REGEX "/tests/(cuda|fuzz|packaging)/")
add_executable(kernlet_tests ${test_sources})
target_include_directories(kernlet_tests PRIVATE .)
target_link_libraries(kernlet_tests PRIVATE kernlet_internal GTest::gtest_main)
kernlet_precompile(kernlet_tests <filesystem> <gtest/gtest.h>)
add_test(NAME kernlet_tests COMMAND kernlet_tests --gtest_brief=1)

add_executable(kernlet_kernel_paths ../tools/kernel_paths.cc)
target_link_libraries(kernlet_kernel_paths PRIVATE kernlet_internal)

add_subdirectory(cuda)
