#include "kernels/scan/loops.h"

#include "kernels/common/widen.simd.h"
#include "simd/activations.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// A block's rows are too short for the CPU's own prefetcher to find them.
constexpr int64_t kTokensAhead = 2;

// exp(x), with 0 in place of the denormals that a long step would give, and that stall some CPUs.
KERNLET_INLINE F32 decay(F32 x) {
  return by_parts(x, [](native::Floats part) KERNLET_LAMBDA_INLINE {
    return exp_of_nonpositive(at_most(highest_exponent<native::Floats>(), part));
  });
}

KERNLET_INLINE const float* as_floats(const Row& row, int64_t length, float* room) {
  if (row.dtype == DType::f32 && row.stride == 1) return static_cast<const float*>(row.data);
  widen_row(row, length, room);
  return room;
}

template <class Access>
KERNLET_INLINE F32 step_size(const ScanBlock& block, int64_t token, int64_t first, int count) {
  const F32 delta = Access::read(block.delta.row(token), first, count);
  if (block.gate.data == nullptr) return delta;
  return by_parts(delta, [](native::Floats part) KERNLET_LAMBDA_INLINE { return softplus(part); });
}

template <class Access>
KERNLET_INLINE void write_output(const ScanBlock& block, int64_t token, int64_t first, int count, F32 u,
                                 F32 y) {
  if (block.d.data != nullptr) y = fma(u, Access::read(block.d, first, count), y);
  if (block.gate.data != nullptr) {
    y = y * by_parts(Access::read(block.gate.row(token), first, count),
                     [](native::Floats part) KERNLET_LAMBDA_INLINE { return silu(part); });
  }
  Access::write(block.out.row(token), first, count, y);
}

// Between two steps of a model, its weights push the state out of every cache. So this goes along whole rows,
// which the CPU fetches ahead, and updates them where they lie.
void step(const ScanBlock& given) {
  const ScanBlock block = given;
  const Row u = block.u.row(0);
  alignas(64) float deltas[kMaxStepChannels], inputs[kMaxStepChannels], sums[kMaxStepChannels],
      b_room[kMaxScanState], c_room[kMaxScanState];
  const float *b = as_floats(block.b.row(0), block.state_size, b_room),
              *c = as_floats(block.c.row(0), block.state_size, c_room);
  for_each_vector(block.channels, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    DenseAccess::fetch(block.a.row(0), first);
    DenseAccess::fetch(block.state.row(0), first);
    const F32 delta = step_size<AnyAccess>(block, 0, first, count);
    store(deltas + first, delta);
    store(inputs + first, delta * AnyAccess::read(u, first, count));
    store(sums + first, splat(0.0F));
  });
  for (int64_t n = 0; n < block.state_size; ++n) {
    const Row rates = block.a.row(n), state = block.state.row(n);
    for_each_vector(block.channels, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      DenseAccess::fetch(rates, first + block.a.row_stride);
      DenseAccess::fetch(state, first + block.state.row_stride);
      const F32 next = fma(decay(load(deltas + first) * DenseAccess::read(rates, first, count)),
                           DenseAccess::read(state, first, count), load(inputs + first) * b[n]);
      DenseAccess::write(state, first, count, next);
      store(sums + first, fma(next, splat(c[n]), load(sums + first)));
    });
  }
  for_each_vector(block.channels, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    write_output<AnyAccess>(block, 0, first, count, AnyAccess::read(u, first, count), load(sums + first));
  });
}

void scan(const ScanBlock& given) {
  const ScanBlock block = given;
  const int64_t size = block.state_size, pitch = round_up(block.channels, kLanes);
  const bool is_gated = block.gate.data != nullptr;
  alignas(64) float rates[kMaxScanBlock], state[kMaxScanBlock], b_room[kMaxScanState], c_room[kMaxScanState];
  for (int64_t n = 0; n < size; ++n) {
    widen_row(block.a.row(n), block.channels, rates + n * pitch);
    widen_row(block.state.row(n), block.channels, state + n * pitch);
  }

  const auto loop = [&](auto access) KERNLET_LAMBDA_INLINE {
    for (int64_t token = 0; token < block.tokens; ++token) {
      const Row u_row = block.u.row(token), delta_row = block.delta.row(token), gate = block.gate.row(token),
                out = block.out.row(token);
      const float *b = as_floats(block.b.row(token), size, b_room),
                  *c = as_floats(block.c.row(token), size, c_room);
      for_each_vector(block.channels, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        access.fetch(u_row, first + kTokensAhead * block.u.row_stride);
        access.fetch(delta_row, first + kTokensAhead * block.delta.row_stride);
        access.fetch(out, first + kTokensAhead * block.out.row_stride);
        const F32 u = access.read(u_row, first, count);
        if (is_gated) access.fetch(gate, first + kTokensAhead * block.gate.row_stride);
        const F32 delta = step_size<decltype(access)>(block, token, first, count);
        F32 y = splat(0.0F);
        const F32 input = delta * u;
        for (int64_t n = 0, at = first; n < size; ++n, at += pitch) {
          const F32 next = fma(decay(delta * load(rates + at)), load(state + at), input * b[n]);
          store(state + at, next);
          y = fma(next, splat(c[n]), y);
        }
        write_output<decltype(access)>(block, token, first, count, u, y);
      });
    }
  };
  with_access(loop, block.u.row(0), block.delta.row(0), block.gate.row(0), block.out.row(0), block.d);

  for (int64_t n = 0; n < size; ++n) narrow_row(state + n * pitch, block.channels, block.state.row(n));
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(ScanLoops, scan, step)

}  // namespace kernlet
