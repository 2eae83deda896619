#include "kernels/matmul/floats.simd.h"

#include "kernels/matmul/dots.simd.h"
#include "kernels/matmul/finish.simd.h"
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
  KERNLET_INLINE static Register<Wide> multiply_add(Register<Wide> sum, auto a, Register<Wide> b, int slot) {
    return native::add_product(sum, a, b, slot);
  }
};

// One row of A by long rows of B. A's values stay in registers, and the sums pass instead. The rows that
// meet lie far apart, so that each stream runs on into its next row: a sixth faster than adjacent ones.
template <class T, class Wide>
void multiply_one_row(const Tiles& given) {
  // Half types are bound by their conversions, and so save loads and stores of the sums.
  constexpr int kStreams = sizeof(T) == 2 ? 8 : 4, kWidth = kRegisterLanes<T>;
  const Tiles tiles = given;
  const int64_t run = tiles.depth / kStreams, apart = run * tiles.b.step_bytes;
  const int64_t whole = run == 0 ? 0 : tiles.columns / (2 * kWidth) * (2 * kWidth);
  auto* out = reinterpret_cast<Wide*>(tiles.sums);
  if (tiles.accumulate == Accumulate::store) __builtin_memset(out, 0, whole * sizeof(Wide));
  for (int64_t k = 0; k < run; ++k) {
    Register<T> a[kStreams];
    KERNLET_UNROLL
    for (int i = 0; i < kStreams; ++i)
      a[i] = splat_register(reinterpret_cast<const Wide*>(tiles.a)[k + i * run]);
    const std::byte* first = tiles.b.data + k * tiles.b.step_bytes;
    for (int64_t column = 0; column < whole; column += 2 * kWidth) {
      Register<T> sums[2] = {};
      KERNLET_UNROLL
      for (int i = 0; i < 2 * kStreams; ++i) {
        const auto* b = reinterpret_cast<const T*>(first + i / 2 * apart) + column;
        sums[i % 2] = native::fma(a[i / 2], load_register(b + i % 2 * kWidth), sums[i % 2]);
      }
      KERNLET_UNROLL
      for (int v = 0; v < 2; ++v)
        store_register(out + column + v * kWidth, sums[v] + load_register(out + column + v * kWidth));
    }
  }
  if (const int64_t done = run * kStreams; done < tiles.depth && whole > 0) {
    Tiles last_rows = tiles;
    last_rows.a += done * sizeof(Wide);
    last_rows.b.data += done * tiles.b.step_bytes;
    last_rows.depth -= done;
    last_rows.columns = whole;
    last_rows.accumulate = Accumulate::add;
    multiply_tiles<FloatMath<T, Wide>>(last_rows);
  }
  if (whole < tiles.columns) {
    Tiles last_columns = tiles;
    last_columns.b.data += whole * sizeof(T);
    last_columns.sums += whole * sizeof(Wide);
    last_columns.columns -= whole;
    multiply_tiles<FloatMath<T, Wide>>(last_columns);
  }
}

template <class T, class Wide>
void pack_a(const Matrix& a, int64_t rows, int64_t depth, std::byte* to, int64_t stride, const ZeroPoints&) {
  pack_floats<T, Wide, Wide>(a, rows, depth, {to, stride, kOnePanel, 0, true});
}

template <class T, class Wide = float>
constexpr Arithmetic arithmetic() {
  constexpr int kColumns = (kPrefersTallTiles ? 3 : kPanelRegisters) * kRegisterLanes<Wide>;
  static_assert(kColumns >= 4, "Scratch pads no narrower panels");
  return {.target = Target::KERNLET_TARGET,
          .sum_type = sizeof(Wide) == 8 ? DType::f64 : DType::f32,
          .step_values = 1,
          .a_step_bytes = sizeof(Wide),
          .panel_columns = kColumns,
          .pack_a = pack_a<T, Wide>,
          .pack_b = pack_floats<T, Wide, Wide>,
          .pack_constant = pack_floats<T, Wide, T>,
          .packed = multiply_tiles<FloatMath<Wide, Wide>>,
          .constant = multiply_tiles<FloatMath<T, Wide>>,
          .stream = multiply_tiles<FloatMath<T, Wide>>,
          .one_row = multiply_one_row<T, Wide>,
          .dots = multiply_dots<FloatMath<T, Wide>>,
          .finish = finish_floats<T, Wide>};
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
