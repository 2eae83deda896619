#include "backends/cuda/stream.h"

#include <limits>

namespace kernlet::cuda {
namespace {

// What cuBLAS's manual recommends for Hopper, the most for any device. With its own, it allocates nothing.
constexpr int64_t kCublasWorkspaceBytes = int64_t{32} << 20;

void check_cublas(cublasStatus_t status, const char* call) {
  require(status != CUBLAS_STATUS_ALLOC_FAILED, "cuda: too little device memory for ", call);
  require(status == CUBLAS_STATUS_SUCCESS, "cuda: ", call, " failed: ", cublasGetStatusString(status));
}

}  // namespace

Launch cublas_product(const char* kernel, const Gemm& gemm) {
  void (*const no_kernel)(Gemm) = nullptr;
  return {{kernel, "f32", gemm.rounds_to_tf32 != 0 ? "cublas-tf32" : "cublas"},
          no_kernel,
          gemm.rows,
          0,
          gemm,
          int64_t{4} * gemm.weights.outputs * gemm.depth};
}

Stream::Stream(const Gpu& gpu) : overlaps_kernels_(gpu.overlaps_kernels) {
  const OnGpu on_gpu(gpu);
  cudaStream_t handle = nullptr;
  KERNLET_CUDA_CALL(cudaStreamCreateWithFlags, &handle, cudaStreamNonBlocking);
  handle_.reset(handle);
}

void Stream::start_cublas() {
  if (cublas_) return;
  cublas_workspace_ = allocate_on_device(kCublasWorkspaceBytes);
  cublasHandle_t made = nullptr;
  check_cublas(cublasCreate(&made), "cublasCreate");
  decltype(cublas_) owned(made);
  check_cublas(cublasSetStream(made, handle()), "cublasSetStream");
  check_cublas(cublasSetWorkspace(made, cublas_workspace_.get(), kCublasWorkspaceBytes),
               "cublasSetWorkspace");
  cublas_ = std::move(owned);
}

// cuBLAS is column-major, so it sees each of these transposed.
void Stream::multiply(const Gemm& gemm) {
  const float one = 1, kept = gemm.adds_to_out != 0 ? 1 : 0;
  check_cublas(
      cublasGemmEx(cublas_.get(), CUBLAS_OP_T, CUBLAS_OP_N, gemm.weights.outputs, gemm.rows, gemm.depth, &one,
                   gemm.weights.data, CUDA_R_32F, gemm.weights.taps * gemm.weights.depth, gemm.x.data,
                   CUDA_R_32F, static_cast<int>(gemm.x.stride), &kept, gemm.out.data, CUDA_R_32F,
                   static_cast<int>(gemm.out.stride),
                   gemm.rounds_to_tf32 != 0 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                   CUBLAS_GEMM_DEFAULT),
      "cublasGemmEx");
}

void Stream::issue(const Launch& launch, const Launch* before) {
  if (launch.is_cublas()) {
    Gemm gemm{};
    std::memcpy(static_cast<void*>(&gemm), launch.arguments, sizeof gemm);
    return multiply(gemm);
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(launch.blocks);
  config.blockDim = dim3(launch.threads);
  config.stream = handle();
  config.attrs = &overlap;
  config.numAttrs = overlaps_kernels_ && before != nullptr && !before->is_cublas() ? 1 : 0;
  void* arguments = const_cast<std::byte*>(launch.arguments);
  KERNLET_CUDA_CALL(cudaLaunchKernelExC, &config, launch.function, &arguments);
}

}  // namespace kernlet::cuda
