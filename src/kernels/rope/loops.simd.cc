#include "kernels/rope/loops.h"

#include "kernels/common/row_access.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

KERNLET_INLINE F32 turned(const float* table, int64_t dim, int64_t first, int count, F32 values,
                          F32 partners) {
  const Row angles = dense_row(table);
  return fma(partners, DenseAccess::read(angles, dim + first, count),
             values * DenseAccess::read(angles, first, count));
}

void rotate_halves(const float* table, Row x, Row out, int64_t dim) {
  const int64_t half = dim / 2;
  const auto loop = [&](auto access) {
    for_each_vector(half, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 low = access.read(x, first, count), high = access.read(x, half + first, count);
      access.write(out, first, count, turned(table, dim, first, count, low, high));
      access.write(out, half + first, count, turned(table, dim, half + first, count, high, low));
    });
  };
  with_access(loop, x, out);
}

void rotate_interleaved(const float* table, Row x, Row out, int64_t dim) {
  const auto loop = [&](auto access) {
    for_each_vector(dim, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 values = access.read(x, first, count);
      access.write(out, first, count, turned(table, dim, first, count, values, swap_neighbours(values)));
    });
  };
  with_access(loop, x, out);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(RopeLoops, {rotate_halves, rotate_interleaved})

}  // namespace kernlet
