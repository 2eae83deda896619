kernlet_find_python_package(nanobind_package nanobind)
find_package(nanobind CONFIG REQUIRED HINTS "${nanobind_package}/cmake")

# Symbols are kept, so that a profile names the kernels.
nanobind_add_module(_core NOSTRIP NB_SUPPRESS_WARNINGS
  call.cc cuda.cc elementwise.cc kernels.cc layers.cc matmul.cc models.cc module.cc numpy.cc policies.cc rows.cc)
target_link_libraries(_core PRIVATE kernlet kernlet_options kernlet_json)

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
