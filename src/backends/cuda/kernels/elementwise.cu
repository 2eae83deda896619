// Kernels with a thread for each element of their result.

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/words.cuh"

namespace kernlet::cuda {
namespace {

struct Place {
  int64_t row, column;
};

// Works the place out while the inputs are still on their way.
__device__ Place await_place(int64_t columns) {
  const Place place{element_index() / columns, element_index() % columns};
  await_inputs();
  return place;
}

__global__ void __launch_bounds__(kThreads) copy_kernel(const Copying given) {
  const auto [row, column] = await_place(given.columns);
  if (row < given.rows) at(given.to, row, column) = at(given.from, row, column * given.step);
}

__global__ void __launch_bounds__(kThreads) map_kernel(const Mapping given) {
  const auto [row, column] = await_place(given.columns);
  if (row >= given.rows) return;
  at(given.out, row, column) =
      Operands::at(given.steps, row, column).around(given.steps.function, at(given.x, row, column));
}

__global__ void __launch_bounds__(kThreads) combine_kernel(const Combination given) {
  const auto [row, column] = await_place(given.columns);
  if (row >= given.rows) return;
  float sum = 0;
#pragma unroll
  for (int term = 0; term < kMaxTerms; ++term)
    sum += given.factors[term] * value_or(given.terms[term], row, column, 0);
  at(given.out, row, column) = sum < -given.limit ? -given.limit : sum > given.limit ? given.limit : sum;
}

__global__ void __launch_bounds__(kThreads) look_up_kernel(const Lookup given) {
  const auto [row, column] = await_place(given.table.inputs);
  if (row >= given.count) return;
  const int64_t index = int64_t{given.ids[row]} * given.table.depth + column;
  at(given.out, row, column) =
      given.table.is_bf16
          ? __uint_as_float(uint32_t{static_cast<const uint16_t*>(given.table.data)[index]} << 16)
          : static_cast<const float*>(given.table.data)[index];
}

__global__ void __launch_bounds__(kThreads) rotate_kernel(const Rotation given) {
  const auto [token, column] = await_place(given.columns);
  if (token >= given.tokens) return;
  const int within = static_cast<int>(column % given.dim),
            partner = given.is_interleaved ? within ^ 1 : (within + given.dim / 2) % given.dim;
  at(given.out, token, column) =
      fmaf(at(given.x, token, column), at(given.tables, token, within),
           at(given.x, token, column - within + partner) * at(given.tables, token, given.dim + within));
}

// Enough in flight, for each thread, to cover the latency of any memory.
constexpr int kWordsRead = 8;

__global__ void __launch_bounds__(kThreads) read_kernel(const Reading given) {
  await_inputs();
  float sum = 0;
#pragma unroll
  for (int index = 0; index < kWordsRead; ++index) {
    const int64_t word = (int64_t{blockIdx.x} * kWordsRead + index) * kThreads + threadIdx.x;
    const Word read =
        word < given.count / 4 ? stream(reinterpret_cast<const Word*>(given.values) + word) : Word{};
    sum += __uint_as_float(read.x | read.y | read.z | read.w);
  }
  if (sum != 0) *given.out = sum;
}

const char* name_of(Pointwise function) {
  constexpr const char* kNames[] = {"affine", "relu",      "silu",     "mish",
                                    "gelu",   "gelu_tanh", "softplus", "round_to_bf16"};
  return kNames[static_cast<int>(function)];
}

}  // namespace

Launch copy_words(const char* kernel, const Copying& copying) {
  return {{kernel}, copy_kernel, blocks_for(copying.rows * copying.columns), kThreads, copying};
}

Launch map_values(const Mapping& mapping) {
  return {{name_of(mapping.steps.function)},
          map_kernel,
          blocks_for(mapping.rows * mapping.columns),
          kThreads,
          mapping};
}

Launch combine_terms(const Combination& combination) {
  return {
      {"combine"}, combine_kernel, blocks_for(combination.rows * combination.columns), kThreads, combination};
}

Launch look_up(const Lookup& lookup) {
  return {{"embedding", lookup.table.is_bf16 ? Bf16Words::kName : F32Words::kName},
          look_up_kernel,
          blocks_for(lookup.count * lookup.table.inputs),
          kThreads,
          lookup};
}

Launch rotate_pairs(const Rotation& rotation) {
  return {{"rope"}, rotate_kernel, blocks_for(rotation.tokens * rotation.columns), kThreads, rotation};
}

Launch read_all(const Reading& reading) {
  return {{"read"}, read_kernel, blocks_for(ceil_div(reading.count, 4 * kWordsRead)),
          kThreads, reading,     4 * reading.count};
}

}  // namespace kernlet::cuda
