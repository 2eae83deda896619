#pragma once

#include <cublas_v2.h>

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/runtime.h"

namespace kernlet::cuda {

// out = x @ weights.T, plus `out` if it adds to that. The weights are f32, and `depth` of each row are read.
struct Gemm {
  PackedWeights weights;
  Rows x, out;
  int rows, depth;
  int adds_to_out, rounds_to_tf32;
};
static_assert(std::has_unique_object_representations_v<Gemm>);
Launch cublas_product(const char* kernel, const Gemm& gemm);

// A CUDA stream, which runs launches or captures them. Its device is current whenever it is used.
class Stream {
 public:
  explicit Stream(const Gpu& gpu);

  cudaStream_t handle() const { return handle_.get(); }
  // It takes time and memory, so it waits until a model needs it.
  void start_cublas();
  // It may overlap the kernel `before`, which must be the last thing issued, or null.
  void issue(const Launch& launch, const Launch* before);
  void wait() { KERNLET_CUDA_CALL(cudaStreamSynchronize, handle()); }

 private:
  struct CublasReleaser {
    void operator()(cublasHandle_t handle) const { cublasDestroy(handle); }
  };

  void multiply(const Gemm& gemm);

  bool overlaps_kernels_;
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
  DeviceBytes cublas_workspace_;
  std::unique_ptr<std::remove_pointer_t<cublasHandle_t>, CublasReleaser> cublas_;
};

}  // namespace kernlet::cuda
