cmake_minimum_required(VERSION 3.21)
project(kernlet VERSION 0.1.0 LANGUAGES CXX)

option(KERNLET_BUILD_TESTS "Build the C++ tests and the examples" OFF)
option(KERNLET_BUILD_EXAMPLES "Build the examples" OFF)
option(KERNLET_BUILD_MICROBENCH "Build the microbenchmark, on Google Benchmark" OFF)
option(KERNLET_BUILD_PYTHON "Build the Python module" OFF)
option(KERNLET_CUDA "Build the CUDA back end, which needs the CUDA toolkit" OFF)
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

include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

# What every file of the project is compiled with.
add_library(kernlet_options INTERFACE)
target_include_directories(kernlet_options INTERFACE include src)
target_compile_definitions(kernlet_options INTERFACE KERNLET_TOP_TARGET=${KERNLET_TOP_TARGET})
# Only the FMAs that are written out may be fused, or bits would depend on the compiler. -O3 makes the
# hand-unrolled loops no faster and takes twice as long.
target_compile_options(kernlet_options INTERFACE -ffp-contract=off -fno-math-errno $<$<CONFIG:Release>:-O2>
  -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${KERNLET_WERROR}>:-Werror>)
if(KERNLET_SANITIZE)
  target_compile_definitions(kernlet_options INTERFACE KERNLET_SANITIZED)
  target_compile_options(kernlet_options INTERFACE -fsanitize=${KERNLET_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(kernlet_options INTERFACE -fsanitize=${KERNLET_SANITIZE})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  src/core/*.cc src/kernels/*.cc src/backends/*.cc src/formats/*.cc src/models/*.cc src/loaders/*.cc)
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
set_source_files_properties(${short_call_sources} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

add_library(kernlet STATIC ${sources})
add_library(kernlet::kernlet ALIAS kernlet)
target_compile_features(kernlet PUBLIC cxx_std_20)
target_include_directories(kernlet PUBLIC include)
target_link_libraries(kernlet PRIVATE kernlet_options kernlet_json Threads::Threads)
kernlet_compile_for_each_target(kernlet ${loop_sources})

if(KERNLET_CUDA)
  include(cmake/cuda.cmake)
else()
  target_sources(kernlet PRIVATE src/backends/cuda/absent.cc)
endif()

if(KERNLET_BUILD_PYTHON)
  add_subdirectory(src/bindings)
endif()

if(ONNXRUNTIME_ROOT AND NOT KERNLET_SANITIZE)
  add_subdirectory(src/onnx)
endif()

if(KERNLET_BUILD_MICROBENCH)
  add_subdirectory(benchmarks)
endif()

if(KERNLET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(KERNLET_BUILD_TESTS OR KERNLET_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
