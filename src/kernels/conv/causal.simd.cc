#include "kernels/common/widen.simd.h"
#include "kernels/conv/loops.h"
#include "kernlet/conv.h"
#include "simd/activations.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Rows are too short for the CPU's own prefetcher to find them.
constexpr int64_t kTokensAhead = 4;

// A kWidth of 0 stands for any.
template <int kWidth>
void convolve_with(const CausalBlock& given) {
  const CausalBlock block = given;
  const int64_t width = kWidth == 0 ? block.width : kWidth;
  // The last tokens, as a ring. With those, `out` may be `x`.
  alignas(64) float weights[kMaxCausalWidth][kCausalChannels], ring[kMaxCausalWidth][kCausalChannels],
      biases[kCausalChannels];
  float* recent[kMaxCausalWidth];
  widen_row(block.bias, block.channels, biases);
  for (int64_t tap = 0; tap < width; ++tap) {
    widen_row(block.weight.row(tap), block.channels, weights[tap]);
    recent[tap] = ring[tap];
    if (tap < width - 1) widen_row(block.state.row(tap), block.channels, ring[tap]);
  }

  const auto loop = [&](auto access) KERNLET_LAMBDA_INLINE {
    const int64_t x_ahead = kTokensAhead * block.x.row_stride,
                  out_ahead = kTokensAhead * block.out.row_stride;
    for (int64_t token = 0; token < block.tokens; ++token) {
      const Row x = block.x.row(token), out = block.out.row(token);
      for_each_vector(block.channels, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        access.fetch(x, first + x_ahead);
        access.fetch(out, first + out_ahead);
        const F32 newest = access.read(x, first, count);
        F32 sum = load(biases + first);
#pragma GCC unroll 3
        for (int64_t tap = 0; tap < width - 1; ++tap)
          sum = fma(load(recent[tap] + first), load(weights[tap] + first), sum);
        sum = fma(newest, load(weights[width - 1] + first), sum);
        store(recent[width - 1] + first, newest);
        access.write(out, first, count,
                     block.silu
                         ? by_parts(sum, [](native::Floats part) KERNLET_LAMBDA_INLINE { return silu(part); })
                         : sum);
      });
      float* oldest = recent[0];
      for (int64_t tap = 1; tap < width; ++tap) native::conceal_address(recent[tap - 1] = recent[tap]);
      recent[width - 1] = oldest;
    }
  };
  with_access(loop, block.x.row(0), block.out.row(0));

  for (int64_t tap = 0; tap < width - 1; ++tap) narrow_row(recent[tap], block.channels, block.state.row(tap));
}

// Four is the width of Mamba.
void convolve(const CausalBlock& block) { (block.width == 4 ? convolve_with<4> : convolve_with<0>)(block); }

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(CausalConvLoops, convolve)

}  // namespace kernlet
