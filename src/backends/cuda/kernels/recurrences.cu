// What Mamba carries from token to token. A block has its own channels, so both can work in place.

#include "backends/cuda/kernels/functions.cuh"

namespace kernlet::cuda {
namespace {

// A block is this many channels, by as many tokens or values of the state. Mamba's state is 16.
constexpr int kSide = 16;
static_assert(kSide * kSide == kThreads && kMaxConvWidth <= kSide);

// A whole batch of a prompt, so that all its loads are in flight at once.
constexpr int kWindowTokens = 272;

__global__ void __launch_bounds__(kThreads) causal_kernel(const CausalConv given) {
  __shared__ float window[kSide + kWindowTokens][kSide], taps[kSide][kSide];
  const int column = static_cast<int>(threadIdx.x % kSide), row = static_cast<int>(threadIdx.x / kSide),
            wanted = static_cast<int>(blockIdx.x) * kSide + column, channel = min(wanted, given.channels - 1),
            kept = given.width - 1;
  const bool is_own = wanted == channel;
  if (row < given.width) prefetch(&at(given.taps, row, channel));
  if (row < kept) prefetch(&at(given.state, row, channel));
  if (given.bias != nullptr) prefetch(given.bias + channel);
  await_inputs();

  const float bias = value_or(given.bias, channel, 0),
              tap = row < given.width ? at(given.taps, row, channel) : 0;
  float carried = is_own && row < kept ? at(given.state, row, channel) : 0;
  for (int first = 0; first < given.tokens; first += kWindowTokens) {
    const int count = min(kWindowTokens, given.tokens - first);
#pragma unroll 6
    for (int token = row; token < count; token += kSide)
      window[kept + token][column] = is_own ? at(given.x, first + token, channel) : 0;
    if (row < kept) window[row][column] = carried;
    taps[row][column] = tap;
    __syncthreads();
    for (int token = row; token < count && is_own; token += kSide) {
      float sum = bias;
      for (int index = 0; index < given.width; ++index)
        sum = fmaf(taps[index][column], window[token + index][column], sum);
      at(given.out, first + token, channel) = apply(given.function, sum);
    }
    if (row < kept) carried = window[count + row][column];
    __syncthreads();
  }
  if (is_own && row < kept) at(given.state, row, channel) = carried;
}

// Half a warp has one channel, and takes 16 tokens at a time. Each lane stands for a token while inputs and
// results move, and for a value of the state in between.
__global__ void __launch_bounds__(kThreads) scan_kernel(const Scan given) {
  const int own = static_cast<int>(threadIdx.x % kSide), wanted = static_cast<int>(element_index() / kSide),
            channel = min(wanted, given.channels - 1);
  const bool is_gated = given.gate.data != nullptr;
  if (own < given.size) prefetch(&at(given.a, own, channel)), prefetch(&at(given.state, own, channel));
  if (given.d != nullptr) prefetch(given.d + channel);
  await_inputs();

  for (int64_t first = 0; first < given.tokens; first += kSide) {
    const int64_t token = first + own;
    const bool has_token = token < given.tokens && wanted == channel;
    const float u = has_token ? at(given.u, token, channel) : 0,
                raw = has_token ? at(given.delta, token, channel) : 0,
                gate = has_token ? value_or(given.gate, token, channel, 0) : 0;
    float y = value_or(given.d, channel, 0) * u;
    for (int lowest = 0; lowest < given.size; lowest += kSide) {
      const int n = lowest + own;
      const bool has_value = n < given.size && wanted == channel;
      const float a = has_value ? at(given.a, n, channel) : 0;
      float state = has_value ? at(given.state, n, channel) : 0, b[kSide], terms[kSide];
#pragma unroll
      for (int step = 0; step < kSide; ++step) {
        const bool is_used = has_value && first + step < given.tokens;
        b[step] = is_used ? at(given.b, first + step, n) : 0;
        terms[step] = is_used ? at(given.c, first + step, n) : 0;
      }
      const float delta = is_gated ? softplus(raw) : raw;
#pragma unroll
      for (int step = 0; step < kSide; ++step) {
        const float decay = expf(__shfl_sync(kWholeWarp, delta, step, kSide) * a),
                    input = __shfl_sync(kWholeWarp, delta * u, step, kSide);
        if (has_value && first + step < given.tokens) state = fmaf(decay, state, input * b[step]);
        terms[step] *= state;
      }
      if (has_value) at(given.state, n, channel) = state;
      spread_sums<kSide, kSide / 2>(terms);
      y += terms[0];
    }
    if (has_token) at(given.out, token, channel) = is_gated ? y * silu(gate) : y;
  }
}

}  // namespace

Launch convolve_causally(const CausalConv& conv) {
  return {{"causal_conv1d"}, causal_kernel, ceil_div(conv.channels, kSide), kThreads, conv};
}

Launch scan_tokens(const Scan& scan) {
  return {{"selective_scan", "f32", scan.gate.data != nullptr ? "gated" : "plain"},
          scan_kernel,
          ceil_div(scan.channels, kSide),
          kThreads,
          scan};
}

}  // namespace kernlet::cuda
