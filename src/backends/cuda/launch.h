#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace kernlet::cuda {

// The parts of "conv1d/f32/cuda/4x4". The strings are static.
struct KernelPath {
  const char* kernel;
  const char* type = "f32";
  const char* variant = nullptr;
};

// One kernel and all that it is given, kept until it runs. Every kernel takes one struct.
struct Launch {
  static constexpr size_t kArgumentBytes = 176;

  template <class Arguments>
  Launch(const KernelPath& name, void (*kernel)(Arguments), int64_t block_count, int thread_count,
         const Arguments& given, int64_t streamed_bytes = 0)
      : path(name),
        function(reinterpret_cast<const void*>(kernel)),
        blocks(block_count),
        threads(thread_count),
        weight_bytes(streamed_bytes) {
    static_assert(sizeof given <= kArgumentBytes);
    std::memcpy(arguments, &given, sizeof given);
  }

  bool is_cublas() const { return function == nullptr; }
  bool has_the_arguments_of(const Launch& other) const {
    return blocks == other.blocks && threads == other.threads &&
           std::memcmp(arguments, other.arguments, kArgumentBytes) == 0;
  }

  KernelPath path;
  const void* function;
  int64_t blocks;
  int threads;
  int64_t weight_bytes;
  alignas(8) std::byte arguments[kArgumentBytes] = {};
};

}  // namespace kernlet::cuda
