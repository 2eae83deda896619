#pragma once

// The one product that the back end asks of cuBLAS, in plain loops.
// NOLINTBEGIN(readability-identifier-naming)

#include "cuda_runtime.h"

using cublasHandle_t = cudaStream_t*;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_INVALID_VALUE };
enum {
  CUBLAS_OP_N,
  CUBLAS_OP_T,
  CUDA_R_32F,
  CUBLAS_COMPUTE_32F,
  CUBLAS_COMPUTE_32F_FAST_TF32,
  CUBLAS_GEMM_DEFAULT
};

const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory, size_t bytes);
cublasStatus_t cublasGemmEx(cublasHandle_t handle, int a_form, int b_form, int m, int n, int k,
                            const float* alpha, const void* a, int a_type, int a_stride, const void* b,
                            int b_type, int b_stride, const float* beta, void* c, int c_type, int c_stride,
                            int arithmetic, int algorithm);

// NOLINTEND(readability-identifier-naming)
