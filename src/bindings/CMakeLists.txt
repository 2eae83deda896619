kernlet_find_python_package(nanobind_package nanobind)
find_package(nanobind CONFIG REQUIRED HINTS "${nanobind_package}/cmake")

# Symbols are kept, so that a profile names the kernels. The stable ABI takes effect from Python 3.12 on.
file(GLOB binding_sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_core STABLE_ABI NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE kernlet_internal)

# Benchmark results name the revision that was compiled.
find_package(Git QUIET)
add_custom_target(kernlet_revision
  COMMAND "${CMAKE_COMMAND}" "-DGIT=${GIT_EXECUTABLE}" "-DSOURCE=${PROJECT_SOURCE_DIR}"
    "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/revision.h" -P "${PROJECT_SOURCE_DIR}/cmake/revision.cmake"
  BYPRODUCTS revision.h)
add_dependencies(_core kernlet_revision)
target_include_directories(_core PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(_core PRIVATE KERNLET_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION kernlet)
else()
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/kernlet")
endif()
