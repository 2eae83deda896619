cmake_minimum_required(VERSION 3.21)
file(STRINGS include/kernlet/version.h version REGEX "define KERNLET_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kernlet VERSION ${version} DESCRIPTION "Fast, reproducible neural-network inference kernels for CPUs"
  LANGUAGES CXX)

option(KERNLET_BUILD_TESTS "Build the C++ tests and the examples" OFF)
option(KERNLET_BUILD_EXAMPLES "Build the examples" OFF)
option(KERNLET_BUILD_FUZZERS "Build the libFuzzer targets, which need Clang" OFF)
option(KERNLET_BUILD_MICROBENCH "Build the microbenchmark, on Google Benchmark" OFF)
option(KERNLET_BUILD_ONNX "Build the plugin, if ONNXRUNTIME_ROOT is set" ${PROJECT_IS_TOP_LEVEL})
option(KERNLET_BUILD_PYTHON "Build the Python module" OFF)
option(KERNLET_CUDA "Build the CUDA back end, which needs the CUDA toolkit" OFF)
option(KERNLET_INSTALL "Let cmake --install install the library" ${PROJECT_IS_TOP_LEVEL})
option(KERNLET_WERROR "Treat warnings as errors" OFF)
set(KERNLET_MAX_ISA "" CACHE STRING "The highest target to compile, such as avx2; all by default")
set(KERNLET_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
set(ONNXRUNTIME_ROOT "" CACHE PATH "A conda prefix or release of ONNX Runtime, whose headers the plugin needs")
if(NOT ONNXRUNTIME_ROOT)
  set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/precompiled_headers.cmake)
include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

add_library(kernlet_warnings INTERFACE)
target_compile_options(kernlet_warnings INTERFACE -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${KERNLET_WERROR}>:-Werror>)

# What every file but the examples is compiled with.
add_library(kernlet_options INTERFACE)
target_link_libraries(kernlet_options INTERFACE kernlet_warnings)
target_include_directories(kernlet_options INTERFACE include src)
target_compile_definitions(kernlet_options INTERFACE KERNLET_TOP_TARGET=${KERNLET_TOP_TARGET})
# Bits must not depend on the compiler or on a parent project's flags, so only the FMAs that are written out are
# fused. -O3 makes the hand-unrolled loops no faster and takes twice as long. A parent project that names no
# build type still gets fast kernels.
target_compile_options(kernlet_options INTERFACE -fno-fast-math -ffp-contract=off -fno-math-errno
  $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>)
if(BUILD_SHARED_LIBS)
  target_compile_definitions(kernlet_options INTERFACE KERNLET_SHARED KERNLET_BUILDING)
  target_compile_options(kernlet_options INTERFACE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
endif()
if(KERNLET_SANITIZE)
  target_compile_definitions(kernlet_options INTERFACE KERNLET_SANITIZED)
  target_compile_options(kernlet_options INTERFACE -fsanitize=${KERNLET_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(kernlet_options INTERFACE -fsanitize=${KERNLET_SANITIZE})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  src/core/*.cc src/kernels/*.cc src/backends/*.cc src/formats/*.cc src/models/*.cc src/loaders/*.cc src/capi/*.cc)
list(FILTER sources EXCLUDE REGEX "/src/core/os/")
if(WIN32)
  list(APPEND sources src/core/os/windows.cc)
elseif(APPLE)
  list(APPEND sources src/core/os/posix.cc src/core/os/macos.cc)
else()
  list(APPEND sources src/core/os/posix.cc src/core/os/linux.cc)
endif()
# The top of src/backends/cuda needs the toolkit, and absent.cc stands for it in other builds.
list(FILTER sources EXCLUDE REGEX "/src/backends/cuda/[^/]+$")
file(GLOB cuda_sources CONFIGURE_DEPENDS src/backends/cuda/*.cc)
list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.cc$")
file(GLOB cuda_kernels CONFIGURE_DEPENDS src/backends/cuda/kernels/*.cu)
set(loop_sources ${sources})
list(FILTER loop_sources INCLUDE REGEX "\\.simd\\.cc$")
list(FILTER sources EXCLUDE REGEX "\\.simd\\.cc$")

# GCC pairs up the fields of small structs into vector loads, which then wait for the stores that wrote them.
set(short_call_sources ${sources} ${loop_sources})
list(FILTER short_call_sources INCLUDE REGEX "/kernels/(attention|common|conv|copy|elementwise|norm|reduce)/")
list(FILTER short_call_sources EXCLUDE REGEX "/(reference|trials)\\.cc$")
# After a precompiled header, GCC 12 can forget a file's own flag.
set_source_files_properties(${short_call_sources} PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize SKIP_PRECOMPILE_HEADERS ON)

add_library(kernlet_objects OBJECT ${sources})
target_link_libraries(kernlet_objects PRIVATE kernlet_options kernlet_json Threads::Threads)
kernlet_precompile(kernlet_objects <algorithm> <cmath> <filesystem> <functional> <map> <sstream> <vector>)
set(objects $<TARGET_OBJECTS:kernlet_objects>)
set(system_libraries Threads::Threads)
kernlet_compile_for_each_target(objects ${loop_sources})

if(KERNLET_CUDA)
  include(cmake/cuda.cmake)
else()
  target_sources(kernlet_objects PRIVATE src/backends/cuda/absent.cc)
endif()

include(cmake/library.cmake)
if(KERNLET_INSTALL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(KERNLET_BUILD_PYTHON)
  add_subdirectory(src/bindings)
endif()

if(KERNLET_BUILD_ONNX AND ONNXRUNTIME_ROOT AND NOT KERNLET_SANITIZE)
  add_subdirectory(src/onnx)
endif()

if(KERNLET_BUILD_MICROBENCH)
  add_subdirectory(benchmarks)
endif()

if(KERNLET_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

if(KERNLET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(KERNLET_BUILD_TESTS OR KERNLET_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
