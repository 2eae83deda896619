#pragma once

// Products read weights in words of 16 bytes. A lane takes every 32nd word of a row, and sums its products in
// order. Then the lanes are summed. That order is all that a result's bits depend on.

#include "backends/cuda/kernels/threads.cuh"

namespace kernlet::cuda {

using Word = uint4;

struct F32Words {
  static constexpr int kValues = 4;
  static constexpr const char* kName = "f32";

  __device__ static float value(const Word& word, int index) {
    return __uint_as_float(index == 0 ? word.x : index == 1 ? word.y : index == 2 ? word.z : word.w);
  }
};

struct Bf16Words {
  static constexpr int kValues = 8;
  static constexpr const char* kName = "bf16";

  __device__ static float value(const Word& word, int index) {
    const uint32_t pair = __float_as_uint(F32Words::value(word, index / 2));
    return __uint_as_float(index % 2 == 0 ? pair << 16 : pair & 0xffff0000);
  }
};

// Marked to leave the caches first, so that a stream of weights does not push out what is read again.
__device__ inline Word stream(const Word* word) { return __ldcs(word); }

// The inputs that meet one word.
template <class Words>
struct WordInputs {
  float values[Words::kValues] = {};

  // Whether rows can be read in whole words.
  __host__ __device__ static bool are_whole(const float* first, int64_t stride, int count) {
    return reinterpret_cast<uintptr_t>(first) % sizeof(float4) == 0 && stride % 4 == 0 &&
           count % Words::kValues == 0;
  }

  template <bool kIsWhole>
  __device__ void load(const float* row, int first, int count) {
#pragma unroll
    for (int index = 0; index < Words::kValues; index += kIsWhole ? 4 : 1) {
      if constexpr (kIsWhole) {
        const float4 four = *reinterpret_cast<const float4*>(row + first + index);
        values[index] = four.x, values[index + 1] = four.y;
        values[index + 2] = four.z, values[index + 3] = four.w;
      } else if (first + index < count) {
        values[index] = row[first + index];
      }
    }
  }

  __device__ float added_to(float sum, const Word& word) const {
#pragma unroll
    for (int index = 0; index < Words::kValues; ++index)
      sum = fmaf(Words::value(word, index), values[index], sum);
    return sum;
  }
};

inline int64_t bytes_of(const PackedWeights& weights) {
  return int64_t{weights.phases} * weights.outputs * weights.taps * weights.depth * (weights.is_bf16 ? 2 : 4);
}

}  // namespace kernlet::cuda
