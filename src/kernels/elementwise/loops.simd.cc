#include "kernels/elementwise/loops.h"

#include "kernels/common/row_access.simd.h"
#include "simd/math.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

KERNLET_INLINE F32 identity(F32 x) { return x; }
KERNLET_INLINE F32 sum(F32 a, F32 b) { return a + b; }

template <F32 (*kActivation)(F32)>
KERNLET_INLINE F32 gated(F32 gate, F32 up) {
  return kActivation(gate) * up;
}

template <auto kFunction>
void map(Row a, Row b, Row out, int64_t length) {
  const auto loop = [&](auto access) {
    for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 x = access.read(a, first, count);
      if constexpr (requires { kFunction(x); }) {
        access.write(out, first, count, kFunction(x));
      } else {
        access.write(out, first, count, kFunction(x, access.read(b, first, count)));
      }
    });
  };
  with_access(loop, a, b, out);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(ElementwiseLoops, map<identity>, map<KERNLET_TARGET::exp>, map<KERNLET_TARGET::log>,
                     map<sigmoid>, map<sum>, {map<silu>, map<gelu>, map<gelu_tanh>},
                     {map<gated<silu>>, map<gated<gelu>>, map<gated<gelu_tanh>>})

}  // namespace kernlet
