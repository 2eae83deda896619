#include "kernels/matmul/floats.simd.h"

#include "kernels/matmul/dots.simd.h"
#include "kernels/matmul/pack_floats.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// B is stored as T, and widened in registers.
template <class T, class Wide>
struct FloatMath {
  using AStep = Wide;
  using BStep = T;
  using Sum = Wide;
  static constexpr int kStepValues = 1;
  static constexpr int kPhases = 1;

  KERNLET_INLINE static Register<Wide> split(Register<Wide> b, int /*phase*/) { return b; }
  KERNLET_INLINE static Register<Wide> multiply_add(Register<Wide> sum, Register<Wide> a, Register<Wide> b) {
    return native::add_product(sum, a, b);
  }
};

// One row of A by a slab of long rows of B. A's values stay in registers, and the sums pass instead;
// the arithmetic is that of a tile.
template <class T, class Wide>
void multiply_stream(const Tiles& given) {
  Tiles tiles = given;
  if (tiles.rows == 1 && tiles.depth == kShortSlab) {
    constexpr int kWidth = kRegisterLanes<T>;
    Register<T> a[kShortSlab];
    KERNLET_UNROLL
    for (int k = 0; k < kShortSlab; ++k) a[k] = splat_register(reinterpret_cast<const Wide*>(tiles.a)[k]);
    const int64_t whole = tiles.columns / (2 * kWidth) * (2 * kWidth);
    for (int64_t column = 0; column < whole; column += 2 * kWidth) {
      Register<T> sums[2] = {};
      KERNLET_UNROLL
      for (int i = 0; i < 2 * kShortSlab; ++i) {
        const auto* b = reinterpret_cast<const T*>(tiles.b.data + i / 2 * tiles.b.step_bytes) + column;
        sums[i % 2] = native::fma(a[i / 2], load_register(b + i % 2 * kWidth), sums[i % 2]);
      }
      KERNLET_UNROLL
      for (int v = 0; v < 2; ++v) {
        Wide* out = reinterpret_cast<Wide*>(tiles.sums) + column + v * kWidth;
        store_register(out, tiles.accumulate == Accumulate::store ? sums[v] : sums[v] + load_register(out));
      }
    }
    if (whole == tiles.columns) return;
    tiles.b.data += whole * sizeof(T);
    tiles.sums += whole * sizeof(Wide);
    tiles.columns -= whole;
  }
  multiply_tiles<FloatMath<T, Wide>>(tiles);
}

template <class T, class Wide>
void pack_a(const Matrix& a, int64_t rows, int64_t depth, std::byte* to, int64_t stride, const ZeroPoints&) {
  pack_floats<T, Wide, Wide>(a, rows, depth, {to, stride, kOnePanel, 0, true});
}

template <class Wide, class Out, class C>
void finish_as(const Finish& given) {
  const Finish finish = given;
  const auto alpha = native::splat(static_cast<Wide>(finish.alpha)),
             beta = native::splat(static_cast<Wide>(finish.beta));
  const int64_t c_stride = finish.c.column_stride, out_stride = finish.out.column_stride;
  for (int64_t row = 0; row < finish.rows; ++row) {
    const auto* sums = reinterpret_cast<const Wide*>(finish.sums.data) + row * finish.sums.row_stride;
    const auto* c = reinterpret_cast<const C*>(finish.c.from(row, 0).data);
    auto* out = reinterpret_cast<Out*>(finish.out.data) + row * finish.out.row_stride;
    const auto write = [&](int64_t column, int64_t count) KERNLET_LAMBDA_INLINE {
      auto y = alpha * load_register(sums + column, count);
      if (c != nullptr) y = native::fma(beta, load_strided(c + column * c_stride, c_stride, count), y);
      store_strided(out + column * out_stride, out_stride, y, count);
    };
    int64_t column = 0;
    // The usual cases, with their tests taken out of the loop.
    const int64_t whole = finish.columns - kRegisterLanes<Wide>;
    if (c == nullptr && out_stride == 1) {  // NOLINT(bugprone-branch-clone)
      for (; column <= whole; column += kRegisterLanes<Wide>) write(column, kRegisterLanes<Wide>);
    } else if (c_stride == 1 && out_stride == 1) {
      for (; column <= whole; column += kRegisterLanes<Wide>) write(column, kRegisterLanes<Wide>);
    }
    for (; column < finish.columns; column += kRegisterLanes<Wide>) write(column, finish.columns - column);
  }
}

// `c` and `out` each have the operands' type or the sums'.
template <class T, class Wide>
void finish(const Finish& given) {
  const bool wide_c = given.c.dtype == given.sums.dtype;
  if (given.out.dtype == given.sums.dtype)
    return (wide_c ? finish_as<Wide, Wide, Wide> : finish_as<Wide, Wide, T>)(given);
  (wide_c ? finish_as<Wide, T, Wide> : finish_as<Wide, T, T>)(given);
}

template <class T, class Wide = float>
constexpr Arithmetic arithmetic() {
  static_assert(kPanelRegisters * kRegisterLanes<Wide> >= 4, "Scratch pads no narrower panels");
  return {.target = Target::KERNLET_TARGET,
          .sum_type = sizeof(Wide) == 8 ? DType::f64 : DType::f32,
          .step_values = 1,
          .a_step_bytes = sizeof(Wide),
          .panel_columns = kPanelRegisters * kRegisterLanes<Wide>,
          .pack_a = pack_a<T, Wide>,
          .pack_b = pack_floats<T, Wide, Wide>,
          .pack_constant = pack_floats<T, Wide, T>,
          .packed = multiply_tiles<FloatMath<Wide, Wide>>,
          .constant = multiply_tiles<FloatMath<T, Wide>>,
          .stream = multiply_stream<T, Wide>,
          .dots = multiply_dots<FloatMath<T, Wide>>,
          .finish = finish<T, Wide>};
}

}  // namespace

void multiply_float_tiles(DType b_type, const Tiles& tiles) {
  if (b_type == DType::f16) return multiply_tiles<FloatMath<Float16, float>>(tiles);
  if (b_type == DType::bf16) return multiply_tiles<FloatMath<BFloat16, float>>(tiles);
  multiply_tiles<FloatMath<float, float>>(tiles);
}

void widen(DType type, const std::byte* from, int64_t count, float* to) {
  if (type == DType::f16) return stage(to, reinterpret_cast<const Float16*>(from), count, count);
  stage(to, reinterpret_cast<const BFloat16*>(from), count, count);
}

}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(FloatProductLoops, {arithmetic<float>(), arithmetic<Float16>(), arithmetic<BFloat16>(),
                                         arithmetic<double, double>()})

}  // namespace kernlet
