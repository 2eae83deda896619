#include "kernels/recurrent/loops.h"

#include "simd/activations.h"
#include "simd/register.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

void update(Cell cell, const GateTile& given) {
  const GateTile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const auto sum = [&](int64_t column) KERNLET_LAMBDA_INLINE {
      return load_register(tile.sums + row * kGateColumns + column) + load_register(tile.bias + column);
    };
    float* hidden = tile.hidden + row * tile.state_stride;
    if (cell != Cell::lstm) {
      for (int unit = 0; unit < kGateColumns; unit += native::kWidth)
        store_register(hidden + unit,
                       cell == Cell::tanh ? tanh(sum(unit)) : native::max(native::Floats{}, sum(unit)));
      continue;
    }
    float* cells = tile.cells + row * tile.state_stride;
    for (int unit = 0; unit < kLanes; unit += native::kWidth) {
      // Dividing by 1 + exp(-gate) saves the product with its sigmoid.
      const auto gated = [&](int gate, native::Floats value) KERNLET_LAMBDA_INLINE {
        return value / one_plus_exp(-sum(gate * kLanes + unit));
      };
      const native::Floats state =
          gated(0, tanh(sum(2 * kLanes + unit))) + gated(1, load_register(cells + unit));
      store_register(cells + unit, state);
      store_register(hidden + unit, gated(3, tanh(state)));
    }
  }
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(RecurrentLoops, update)

}  // namespace kernlet
