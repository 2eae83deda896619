// bf16 products on the dot instruction, for the one target that has it.

#include "kernels/matmul/dots.simd.h"
#include "kernels/matmul/finish.simd.h"
#include "kernels/matmul/pack_words.simd.h"

#if defined(KERNLET_HAS_BF16_DOT)

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

struct Bf16DotMath {
  using AStep = uint32_t;
  using BStep = uint32_t;
  using Sum = float;
  static constexpr int kStepValues = 2;
  static constexpr int kPhases = 1;

  KERNLET_INLINE static native::Words split(native::Words b, int /*phase*/) { return b; }
  KERNLET_INLINE static native::Floats multiply_add(native::Floats sum, auto a, native::Words b,
                                                    int /*slot*/) {
    return native::dot_bf16(sum, native::Ints(a), native::Ints(b));
  }
};

// Results are rounded by the CPU too, in a quarter of the time.
struct FlushedBFloat16 : BFloat16 {};

KERNLET_INLINE void store_register(FlushedBFloat16* to, native::Floats values) {
  native::store_flushed_bf16(to, values);
}

void pack_a(const Matrix& a, int64_t rows, int64_t depth, std::byte* to, int64_t stride, const ZeroPoints&) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t k = 0; k < depth; k += native::kBytes / 2)
      store_as(to + row * stride + 2 * k, load_elements<2>(a.from(row, k).data, a.column_stride, depth - k));
  }
}

constexpr Arithmetic kPairs{.target = Target::KERNLET_TARGET,
                            .sum_type = DType::f32,
                            .step_values = 2,
                            .a_step_bytes = 4,
                            .panel_columns = kPanelRegisters * native::kWidth,
                            .pack_a = pack_a,
                            .pack_b = pack_words<2>,
                            .pack_constant = nullptr,
                            .packed = multiply_tiles<Bf16DotMath>,
                            .constant = nullptr,
                            .stream = nullptr,
                            .one_row = nullptr,
                            .dots = multiply_dots<Bf16DotMath>,
                            .finish = finish_floats<BFloat16, float, FlushedBFloat16>};

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(Bf16DotLoops, kPairs)

}  // namespace kernlet

#endif
