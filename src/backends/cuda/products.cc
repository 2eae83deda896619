#include "backends/cuda/products.h"

#include <algorithm>

#include "backends/cuda/host/operations.h"
#include "core/arithmetic.h"
#include "kernels/conv/arguments.h"

namespace kernlet::cuda {
namespace {

// From about this many rows on, a product is bound by arithmetic, which suits cuBLAS. Both are estimates.
constexpr int64_t kCublasTokens = 32;
constexpr int64_t kCublasPlaces = 256;
// An image is unfolded at most this much at a time.
constexpr int64_t kUnfoldedBytes = int64_t{64} << 20;

void multiply_by_cublas(const char* kernel, const Buffer& x, const PackedWeights& weights, const Buffer& bias,
                        bool adds_to_out, bool rounds_to_tf32, const Buffer& out, Queue& queue) {
  queue.start_cublas();
  queue.add(cublas_product(kernel, {weights,
                                    {first_of(x), x.stride},
                                    {first_of(out), out.stride},
                                    narrow(x.rows),
                                    narrow(x.columns),
                                    adds_to_out,
                                    rounds_to_tf32}));
  if (!bias.absent())
    queue.add_minor(map_values({rows_of(out), rows_of(out), {rows_of(bias)}, out.rows, out.columns}));
}

}  // namespace

Windows windows_over(Extent extent, Extent size, const ConvSteps& steps, bool is_2d) {
  return {narrow(extent.height),
          narrow(extent.width),
          is_2d ? narrow(output_length(extent.height, size.height, steps)) : 1,
          narrow(output_length(extent.width, size.width, steps)),
          narrow(size.width),
          narrow(steps.stride),
          is_2d ? narrow(steps.padding) : 0,
          narrow(steps.padding)};
}

// cuBLAS picks its order of sums by the shape, so it cannot keep a row's bits. Nor does it mix bf16 with f32.
bool uses_cublas(const PackedWeights& weights, int64_t rows, Precision precision) {
  return precision == Precision::fast && weights.is_bf16 == 0 && rows >= kCublasTokens;
}

void queue_linear(const Buffer& x, const PackedWeights& weights, const LinearSteps& steps,
                  Precision precision, std::byte* scratch, const Buffer& out, Queue& queue) {
  const auto& [norm, bias, adds_to_out] = steps;
  if (x.rows == 1) {
    return queue.add(row_product({weights, first_of(bias), first_of(x), first_of(norm.weight), first_of(out),
                                  norm.eps, Pointwise::same, adds_to_out}));
  }
  const Buffer input = norm.weight.absent() ? x : dense_buffer(scratch, x.rows, x.columns);
  if (!norm.weight.absent())
    queue.add(normalize_rms(
        {rows_of(x), rows_of(input), first_of(norm.weight), x.rows, narrow(x.columns), norm.eps}));
  if (uses_cublas(weights, x.rows, precision))
    return multiply_by_cublas("linear", input, weights, bias, adds_to_out, true, out, queue);
  const Windows each_row{1, narrow(x.rows), 1, narrow(x.rows)};
  queue.add(
      linear_product({weights, first_of(bias), rows_of(input), rows_of(out), each_row, 0, adds_to_out}));
}

void queue_conv(const Buffer& x, Extent extent, const PackedConv& conv, const Buffer& out, Queue& queue) {
  const PackedWeights& weights = conv.weights;
  const char* kernel = conv_name(conv.is_2d, conv.steps.transposed);
  const Windows windows = windows_over(extent, conv.size, conv.steps, conv.is_2d);
  if (weights.is_bf16 != 0 || conv.steps.transposed || out.rows < kCublasPlaces) {
    return queue.add(conv_product(
        kernel, {weights, first_of(conv.bias), rows_of(x), rows_of(out), windows, conv.steps.transposed},
        queue.gpu().multiprocessors));
  }
  const int64_t depth = int64_t{weights.taps} * weights.depth,
                most = std::clamp<int64_t>(kUnfoldedBytes / (4 * depth), 1, out.rows);
  std::byte* scratch = queue.scratch(4 * most * depth);
  for (int64_t first = 0; first < out.rows; first += most) {
    const Buffer unfolded = dense_buffer(scratch, smaller(most, out.rows - first), depth);
    queue.add(unfold({rows_of(x), first_of(unfolded), windows, weights.taps, weights.inputs, weights.depth,
                      narrow(first), unfolded.rows}));
    multiply_by_cublas(kernel, unfolded, weights, conv.bias, false, false,
                       out.some_rows(first, unfolded.rows), queue);
  }
}

}  // namespace kernlet::cuda
