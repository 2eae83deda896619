# Adds the CUDA back end to the library.

# Turing, Ampere and Ada, Jetson Orin, and Hopper. The driver compiles the last one's PTX for newer devices.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 87-real 90)
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "KERNLET_CUDA needs nvcc, from the CUDA toolkit 12.3 or later: put it on PATH, or in CUDACXX")
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.3 REQUIRED)

add_library(kernlet_cuda_kernels OBJECT ${cuda_kernels})
target_include_directories(kernlet_cuda_kernels PRIVATE include src)
set_target_properties(kernlet_cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
# As on the CPU, only the FMAs that are written out are fused. A spill, or any other use of local memory, warns.
target_compile_options(kernlet_cuda_kernels PRIVATE -fmad=false -Xcompiler=-Wall,-Wextra,-Wshadow
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  $<$<BOOL:${KERNLET_WERROR}>:-Werror=all-warnings -Xcompiler=-Werror -Xptxas=--warning-as-error>)

add_library(kernlet_cuda_runtime OBJECT ${cuda_sources})
target_link_libraries(kernlet_cuda_runtime PRIVATE kernlet_options CUDA::toolkit)

list(APPEND objects $<TARGET_OBJECTS:kernlet_cuda_kernels> $<TARGET_OBJECTS:kernlet_cuda_runtime>)
# The static runtime looks for the driver only when it is called, so a machine without one gets an error.
list(APPEND system_libraries CUDA::cudart_static CUDA::cublas)
list(APPEND CMAKE_INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")
