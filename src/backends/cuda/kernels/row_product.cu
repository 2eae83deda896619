// A matrix times one row, with a warp for each output.

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/words.cuh"

namespace kernlet::cuda {
namespace {

// Few, so that a matrix of 768 rows still reaches every multiprocessor.
constexpr int kRowWarps = 4;

template <class Words, bool kIsWhole, int kAhead>
__device__ float multiply_row(const RowProduct& product, const Word* row, Word (&weights)[kAhead]) {
  const int count = product.weights.inputs, words = product.weights.depth / Words::kValues;
  const bool is_normed = product.norm_weight != nullptr;
  const float inverse = is_normed ? inverse_rms(product.x, count, product.eps) : 1;
  float sum = 0;
  for (int first = lane_index(); first < words; first += kAhead * kWarp) {
#pragma unroll
    for (int index = 0; index < kAhead; ++index) {
      const int word = first + index * kWarp;
      WordInputs<Words> inputs, gains;
      if (word < words) inputs.template load<kIsWhole>(product.x, word * Words::kValues, count);
      if (word < words && is_normed)
        gains.template load<kIsWhole>(product.norm_weight, word * Words::kValues, count);
#pragma unroll
      for (int at = 0; at < Words::kValues; ++at) {
        if (is_normed) inputs.values[at] = inputs.values[at] * inverse * gains.values[at];
      }
      if (word < words) sum = inputs.added_to(sum, weights[index]);
      if (word + kAhead * kWarp < words) weights[index] = stream(row + word + kAhead * kWarp);
    }
  }
  return across_warp(sum);
}

// Each lane holds kAhead words before the inputs are ready.
template <class Words, int kAhead>
__global__ void __launch_bounds__(kRowWarps* kWarp) multiply_rows(const RowProduct product) {
  const int wanted = static_cast<int>(blockIdx.x) * kRowWarps + warp_index(),
            output = min(wanted, product.weights.outputs - 1), count = product.weights.inputs,
            words = product.weights.depth / Words::kValues;
  const Word* row = static_cast<const Word*>(product.weights.data) + int64_t{output} * words;
  Word weights[kAhead] = {};
#pragma unroll
  for (int index = 0; index < kAhead; ++index) {
    if (const int word = lane_index() + index * kWarp; word < words) weights[index] = stream(row + word);
  }
  if (product.bias != nullptr) prefetch(product.bias + output);
  if (product.norm_weight != nullptr && output * kWarp < count)
    prefetch(product.norm_weight + output * kWarp);
  await_inputs();

  const bool writes = lane_index() == 0 && wanted == output;
  const float bias = value_or(product.bias, output, 0),
              earlier = writes && product.adds_to_out ? product.out[output] : -0.0F;
  const bool is_whole = WordInputs<Words>::are_whole(product.x, 0, count) &&
                        WordInputs<Words>::are_whole(product.norm_weight, 0, count);
  const float sum = is_whole ? multiply_row<Words, true>(product, row, weights)
                             : multiply_row<Words, false>(product, row, weights);
  if (writes) product.out[output] = earlier + apply(product.function, sum + bias);
}

template <class Words>
Launch choose_depth(const RowProduct& product) {
  const int64_t words_in_lane = ceil_div(product.weights.depth / Words::kValues, kWarp);
  return {{"linear", Words::kName, product.norm_weight != nullptr ? "normed-row" : "row"},
          words_in_lane <= 2   ? multiply_rows<Words, 2>
          : words_in_lane <= 6 ? multiply_rows<Words, 6>
                               : multiply_rows<Words, 48 / Words::kValues>,
          ceil_div(product.weights.outputs, kRowWarps),
          kRowWarps * kWarp,
          product,
          bytes_of(product.weights)};
}

}  // namespace

Launch row_product(const RowProduct& product) {
  return (product.weights.is_bf16 ? choose_depth<Bf16Words> : choose_depth<F32Words>)(product);
}

}  // namespace kernlet::cuda
