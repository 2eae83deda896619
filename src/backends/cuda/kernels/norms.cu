// Norms and softmax: a warp or a block for each set of values that is normalized together.

#include "backends/cuda/kernels/functions.cuh"

namespace kernlet::cuda {
namespace {

// Each thread keeps this many values in registers, so a group of the U-Net at a horizon of 16 is read once,
// together with all its operands. What does not fit is read three times.
constexpr int kHeld = 4;
constexpr int kMostThreads = 512;

struct Element {
  int row, column;
  float x, weight, bias;
  Operands operands;

  __device__ void load(const Normalizing& given, int64_t first_row) {
    x = at(given.x, first_row + row, column);
    weight = value_or(given.weight, column, 1);
    bias = value_or(given.bias, column, 0);
    operands = Operands::at(given.steps, first_row + row, column);
  }
  __device__ void store(const Normalizing& given, int64_t first_row, float mean, float inverse) const {
    at(given.out, first_row + row, column) =
        operands.around(given.steps.function, fmaf((x - mean) * inverse, weight, bias));
  }
};

__global__ void __launch_bounds__(kMostThreads, 1) group_kernel(const Normalizing given) {
  const int thread = static_cast<int>(threadIdx.x), threads = static_cast<int>(blockDim.x),
            first_column = static_cast<int>(blockIdx.x % given.groups) * given.width,
            count = given.rows * given.width, rest = thread + kHeld * threads;
  const int64_t first_row = int64_t{blockIdx.x / given.groups} * given.rows;
  const auto element = [&](int index) {
    return Element{index / given.width, first_column + index % given.width, 0, 0, 0, {}};
  };
  const auto value = [&](int index) {
    return at(given.x, first_row + element(index).row, element(index).column);
  };
  const auto holds = [&](int slot) { return thread + slot * threads < count; };
  Element held[kHeld];
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) held[slot] = element(thread + slot * threads);
  if (thread < given.width && given.weight != nullptr) prefetch(given.weight + held[0].column);
  if (thread < given.width && given.bias != nullptr) prefetch(given.bias + held[0].column);
  await_inputs();

  float sum = 0, squares = 0;
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) {
    if (holds(slot)) held[slot].load(given, first_row);
  }
#pragma unroll
  for (const Element& each : held) sum += each.x;
#pragma unroll 8
  for (int index = rest; index < count; index += threads) sum += value(index);
  const float mean = across_block(sum) / static_cast<float>(count);

#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) {
    if (holds(slot)) squares = fmaf(held[slot].x - mean, held[slot].x - mean, squares);
  }
#pragma unroll 8
  for (int index = rest; index < count; index += threads)
    squares = fmaf(value(index) - mean, value(index) - mean, squares);
  const float inverse = 1 / sqrtf(across_block(squares) / static_cast<float>(count) + given.eps);

#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) {
    if (holds(slot)) held[slot].store(given, first_row, mean, inverse);
  }
  for (int first = rest; first < count; first += kHeld * threads) {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      held[slot] = element(first + slot * threads);
      if (first + slot * threads < count) held[slot].load(given, first_row);
    }
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      if (first + slot * threads < count) held[slot].store(given, first_row, mean, inverse);
    }
  }
}

__global__ void __launch_bounds__(kThreads) rms_kernel(const RmsNormalizing given) {
  const int64_t row = element_index() / kWarp;
  await_inputs();
  if (row >= given.rows) return;
  const float inverse = inverse_rms(&at(given.x, row, 0), given.columns, given.eps);
#pragma unroll 8
  for (int column = lane_index(); column < given.columns; column += kWarp)
    at(given.out, row, column) = at(given.x, row, column) * inverse * value_or(given.weight, column, 1);
}

// Of `count` values that are `step` apart.
__device__ float highest_of(const float* values, int64_t step, int64_t count) {
  float highest = -INFINITY;
  for (int64_t index = threadIdx.x; index < count; index += kThreads)
    highest = fmaxf(highest, values[index * step]);
  return across_block<Maximum>(highest);
}

__global__ void __launch_bounds__(kThreads) softmax_kernel(const Softmax given) {
  await_inputs();
  const float* x = &at(given.x, blockIdx.x, 0);
  const float highest = highest_of(x, 1, given.columns);
  float sum = 0;
  for (int64_t column = threadIdx.x; column < given.columns; column += kThreads)
    sum += expf(x[column] - highest);
  sum = across_block(sum);
  for (int64_t column = threadIdx.x; column < given.columns; column += kThreads)
    at(given.out, blockIdx.x, column) = expf(x[column] - highest) / sum;
}

__global__ void __launch_bounds__(kThreads) keypoint_kernel(const Keypoints given) {
  await_inputs();
  const int channel = static_cast<int>(blockIdx.x);
  const float highest = highest_of(&at(given.x, 0, channel), given.x.stride, given.pixels);
  float sum = 0, x = 0, y = 0;
  for (int pixel = static_cast<int>(threadIdx.x); pixel < given.pixels; pixel += kThreads) {
    const float weight = expf(at(given.x, pixel, channel) - highest);
    sum += weight;
    x = fmaf(weight, at(given.grid, pixel, 0), x);
    y = fmaf(weight, at(given.grid, pixel, 1), y);
  }
  sum = across_block(sum), x = across_block(x), y = across_block(y);
  if (threadIdx.x < 2) given.out[2 * channel + threadIdx.x] = (threadIdx.x == 0 ? x : y) / sum;
}

}  // namespace

Launch normalize_groups(const char* kernel, const Normalizing& normalizing) {
  const int64_t count = int64_t{normalizing.rows} * normalizing.width;
  return {{kernel, "f32", normalizing.steps.is_given ? "fused" : nullptr},
          group_kernel,
          count == 0 ? 0 : normalizing.items * normalizing.groups,
          static_cast<int>(smaller(round_up(ceil_div(count, kHeld), kWarp), kMostThreads)),
          normalizing};
}

Launch normalize_rms(const RmsNormalizing& normalizing) {
  return {{"rms_norm"}, rms_kernel, blocks_for(normalizing.rows * kWarp), kThreads, normalizing};
}

Launch softmax_rows(const Softmax& softmax) {
  return {{"softmax"}, softmax_kernel, softmax.rows, kThreads, softmax};
}

Launch find_keypoints(const Keypoints& keypoints) {
  return {{"spatial_softmax"}, keypoint_kernel, keypoints.channels, kThreads, keypoints};
}

}  // namespace kernlet::cuda
