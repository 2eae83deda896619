// A block for each query, which takes its keys a thread each and keeps a running softmax.

#include "backends/cuda/kernels/threads.cuh"

namespace kernlet::cuda {
namespace {

constexpr int kKeys = 128;

// -infinity for a key that is hidden, whatever it holds.
__device__ float score_of(const Attending& given, const float* query, const float* key, float bias) {
  if (bias == -INFINITY) return bias;
  float score = 0;
  for (int index = 0; index < given.dim; ++index) score = fmaf(query[index], key[index], score);
  score *= given.scale;
  return (given.softcap == 0 ? score : given.softcap * tanhf(score / given.softcap)) + bias;
}

__global__ void __launch_bounds__(kKeys) attention_kernel(const Attending given) {
  __shared__ float weights[kKeys];
  await_inputs();
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t row = blockIdx.x, query = row % given.queries, head = row / given.queries % given.heads,
                sequence = row / given.queries / given.heads,
                first_row = row / given.queries / (given.heads / given.key_heads) * given.keys,
                in_mask = sequence * given.mask_strides[0] + head * given.mask_strides[1] +
                          query * given.mask_strides[2];
  const float* seen = &at(given.seen, sequence * given.queries + query, 0);
  const int end = static_cast<int>(seen[1]);
  float* out = &at(given.out, row, 0);
  for (int column = thread; column < given.width; column += kKeys) out[column] = 0;

  float highest = -INFINITY, total = 0;
  for (int first = static_cast<int>(seen[0]); first < end; first += kKeys) {
    const int key = first + thread;
    const float score = key >= end ? -INFINITY
                                   : score_of(given, &at(given.q, row, 0), &at(given.k, first_row + key, 0),
                                              value_or(given.mask, in_mask + key * given.mask_strides[3], 0));
    const float next = fmaxf(highest, across_block<Maximum>(score)),
                kept = next == highest ? 1 : expf(highest - next);
    weights[thread] = score == -INFINITY ? 0 : expf(score - next);
    // Its barriers also publish the weights.
    total = total * kept + across_block(weights[thread]);
    highest = next;
    for (int column = thread; column < given.width; column += kKeys) {
      float sum = 0;
      for (int index = 0; index < min(kKeys, end - first); ++index) {
        if (weights[index] != 0)
          sum = fmaf(weights[index], at(given.v, first_row + first + index, column), sum);
      }
      out[column] = fmaf(out[column], kept, sum);
    }
  }
  for (int column = thread; column < given.width && total != 0; column += kKeys) out[column] /= total;
}

}  // namespace

Launch attend_keys(const Attending& attending) {
  return {{"attention"},
          attention_kernel,
          int64_t{attending.batch} * attending.heads * attending.queries,
          kKeys,
          attending};
}

}  // namespace kernlet::cuda
