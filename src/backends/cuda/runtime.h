#pragma once

// The CUDA runtime's statuses as errors, and its handles as objects.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <type_traits>

#include "core/require.h"

namespace kernlet::cuda {

void check(cudaError_t status, const char* call);
#define KERNLET_CUDA_CALL(function, ...) ::kernlet::cuda::check(function(__VA_ARGS__), #function)

// For a destructor, which cannot throw. A release fails only once the device has failed, which every later
// call reports, or while the process exits.
void dismiss(cudaError_t status);

template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    dismiss(kRelease(handle));
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

using DeviceBytes = Owned<std::byte*, cudaFree>;
// In the host's memory, where kernels reach it at the same address.
using PinnedBytes = Owned<std::byte*, cudaFreeHost>;

DeviceBytes allocate_on_device(int64_t bytes);
PinnedBytes allocate_pinned(int64_t bytes);

struct Gpu {
  int ordinal;
  int multiprocessors;
  // Whether a kernel may start before the last has ended.
  bool overlaps_kernels;
};

// The calling thread's current device. An error says why there is none that can be used.
Gpu current_gpu();

// Another library may have made a different device current.
class OnGpu {
 public:
  explicit OnGpu(const Gpu& gpu) : own_(gpu.ordinal) {
    KERNLET_CUDA_CALL(cudaGetDevice, &earlier_);
    if (earlier_ != own_) KERNLET_CUDA_CALL(cudaSetDevice, own_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() {
    if (earlier_ != own_) dismiss(cudaSetDevice(earlier_));
  }

 private:
  int own_;
  int earlier_ = 0;
};

}  // namespace kernlet::cuda
