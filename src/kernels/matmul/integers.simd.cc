// Exact products of bytes. VNNI multiplies u8 by s8, and NEON s8 by s8. Elsewhere maddubs would saturate,
// so A is widened to int16, less its zero point, and B is split into its even and odd bytes.

#include "kernels/matmul/dots.simd.h"
#include "kernels/matmul/integer_pairs.simd.h"
#include "kernels/matmul/pack_words.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::Ints;
using native::Words;

struct ByteMath {
  using AStep = uint32_t;
  using BStep = uint32_t;
  using Sum = uint32_t;
  static constexpr int kStepValues = 4;
  static constexpr int kPhases = native::kHasByteDot ? 1 : 2;

  KERNLET_INLINE static Words split(Words b, int phase) {
    if constexpr (native::kHasByteDot) return b;
    return Words(phase == 0 ? native::even_bytes(Ints(b)) : native::odd_bytes(Ints(b)));
  }
  // `a` is a register or a factor.
  KERNLET_INLINE static Words multiply_add(Words sum, auto a, Words b, int /*slot*/ = 0) {
#if defined(KERNLET_HAS_BYTE_DOT)
    using Quads = std::conditional_t<sizeof a == native::kBytes, Ints, decltype(a)>;
    return Words(native::dot_bytes(Ints(sum), Quads(a), Ints(b)));
#else
    sum = Words(native::dot_shorts(Ints(sum), Ints(a), Ints(b)));
    // Or GCC reassociates the additions, and spills.
    native::conceal(sum);
    return sum;
#endif
  }
};

constexpr DType kPackedA = native::kByteDotIsSigned ? DType::i8 : DType::u8;

void pack_a(const Matrix& a, int64_t rows, int64_t depth, std::byte* to, int64_t stride,
            const ZeroPoints& zeros) {
  const int32_t flip = sign_flip(a.dtype != kPackedA);
  const Ints all = native::splat(-1);
  const Ints last = load_bytes(&all, (depth - 1) % native::kBytes + 1);
  const Words ones = splat_register(0x01010101U);
  for (int64_t row = 0; row < rows; ++row) {
    const uint32_t zero = zeros.of_rows[row];
    Words sum{};
    for (int64_t k = 0; k < depth; k += native::kBytes) {
      const Ints bytes = load_elements<1>(a.from(row, k).data, a.column_stride, depth - k) ^ flip;
      const auto present = Words(k + native::kBytes < depth ? all : last);
      KERNLET_UNROLL
      for (int phase = 0; phase < ByteMath::kPhases; ++phase) {
        auto values = Words(bytes) & present;
        if constexpr (!native::kHasByteDot) {
          const auto shorts = [&](Words packed) KERNLET_LAMBDA_INLINE {
            return native::Shorts(packed >> 8 * phase & 0x00ff00ff);
          };
          values = Words(shorts(values) - shorts(present & zero * 0x01010101U));
        }
        store_as(to + row * stride + phase * kPhaseBytes + k, values);
        sum = ByteMath::multiply_add(sum, values, ByteMath::split(ones, phase));
      }
    }
    for (int lane = 0; lane < native::kWidth; ++lane) zeros.row_sums[row] += sum[lane];
    if constexpr (native::kHasByteDot) zeros.row_sums[row] -= static_cast<uint32_t>(zero * depth);
  }
}

// Puts the sums of a register of zipped columns back in order, and writes the first `count`.
KERNLET_INLINE void write_zipped(const Tiles& tiles, int64_t row, int64_t column, int64_t count,
                                 const Words (&sums)[4]) {
  Ints ordered[] = {Ints(sums[0]), Ints(sums[1]), Ints(sums[2]), Ints(sums[3])};
  order_pieces(ordered);
  auto* out = reinterpret_cast<uint32_t*>(tiles.sums + row * tiles.sums_stride) + column;
  KERNLET_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int64_t first = i * native::kWidth;
    if (first >= count) continue;
    const Words before =
        tiles.accumulate == Accumulate::store ? Words{} : load_register(out + first, count - first);
    store_register(out + first, before + Words(ordered[i]), count - first);
  }
}

// One register of bytes from each row of B, zipped four rows at a time into the words that a tile takes.
template <int kRows, bool kWhole>
KERNLET_INLINE void zip_tile(const Tiles& tiles, int64_t row, int64_t column) {
  const int64_t count = kWhole ? native::kBytes : tiles.columns - column;
  const int64_t depth = tiles.depth, ahead = tiles.b_ahead, stride = tiles.b.step_bytes,
                a_stride = tiles.a_stride;
  const std::byte* a = tiles.a + row * a_stride;
  const std::byte* b = tiles.b.data + column;
  const int32_t flip = sign_flip(tiles.unsigned_b);
  Words sums[kRows][4];
  KERNLET_UNROLL
  for (int i = 0; i < 4 * kRows; ++i) sums[i / 4][i % 4] = Words{};
  for (int64_t k = 0; k < depth; k += 4) {
    Ints words[4];
    // Past the last row, A is zero.
    KERNLET_UNROLL
    for (int i = 0; i < 4; ++i)
      words[i] = load_bytes(b + (kWhole ? k + i : smaller(k + i, depth - 1)) * stride, count);
    KERNLET_UNROLL
    for (int i = 0; i < 4; ++i) prefetch(b, (k + i) * stride + ahead);
    if (flip != 0) {
      KERNLET_UNROLL
      for (Ints& word : words) native::conceal(word ^= flip);
    }
    interleave<1>(words);
    KERNLET_UNROLL
    for (int phase = 0; phase < ByteMath::kPhases; ++phase) {
      outer_product<ByteMath>(
          sums,
          [&](int r) KERNLET_LAMBDA_INLINE {
            return native::factor(load_as<uint32_t>(a + r * a_stride + phase * kPhaseBytes + k));
          },
          [&](int c) KERNLET_LAMBDA_INLINE { return ByteMath::split(Words(words[c]), phase); });
    }
  }
  KERNLET_UNROLL
  for (int r = 0; r < kRows; ++r) write_zipped(tiles, row + r, column, count, sums[r]);
}

void multiply_zipped(const Tiles& tiles) {
  // Two rows, and with a byte dot the row of ones that sums B's columns.
  constexpr int kMostRows = native::kHasByteDot ? 3 : 2;
  for (int64_t row = 0; row < tiles.rows; row += kMostRows) {
    with_constant<kMostRows>(tiles.rows - row, [&]<int kRows>() {
      int64_t column = 0;
      for (; tiles.depth % 4 == 0 && column + native::kBytes <= tiles.columns; column += native::kBytes) {
        zip_tile<kRows, true>(tiles, row, column);
      }
      for (; column < tiles.columns; column += native::kBytes) zip_tile<kRows, false>(tiles, row, column);
    });
  }
}

// A step of a packed row of A, made of the values at first + i * apart.
KERNLET_INLINE Words gather_step(const std::byte* a, int64_t first, int64_t apart, int phase) {
  constexpr int kPhases = ByteMath::kPhases;
  std::byte step[4];
  KERNLET_UNROLL
  for (int i = 0; i < 4; i += kPhases) {
    const int64_t k = first + (i + phase) * apart;
    __builtin_memcpy(step + i, a + k % kPhases * kPhaseBytes + k / kPhases * kPhases, kPhases);
  }
  return splat_register(load_as<uint32_t>(step));
}

// Reads B as four long streams, as a row of floats does. The sums stay zipped until the end.
template <int kRows, bool kFlips>
void stream_zipped(const Tiles& tiles, int64_t registers) {
  Words sums[kMaxBlockSide / native::kBytes][kRows][4];
  __builtin_memset(sums, 0, registers * sizeof sums[0]);
  const int64_t run = ceil_div(tiles.depth, 4);
  for (int64_t k = 0; k < run; ++k) {
    Words a[ByteMath::kPhases][kRows];
    KERNLET_UNROLL
    for (int i = 0; i < ByteMath::kPhases * kRows; ++i)
      a[i / kRows][i % kRows] = gather_step(tiles.a + i % kRows * tiles.a_stride, k, run, i / kRows);
    const std::byte* b[4];
    // Past the last row, A is zero.
    KERNLET_UNROLL
    for (int i = 0; i < 4; ++i)
      b[i] = tiles.b.data + smaller(k + i * run, tiles.depth - 1) * tiles.b.step_bytes;
    for (int64_t v = 0; v < registers; ++v) {
      Ints words[4];
      KERNLET_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = load_as<Ints>(b[i] + v * native::kBytes) ^ sign_flip(kFlips);
      interleave<1>(words);
      KERNLET_UNROLL
      for (int i = 0; i < 4 * kRows; ++i) {
        Words sum = sums[v][i / 4][i % 4];
        KERNLET_UNROLL
        for (int phase = 0; phase < ByteMath::kPhases; ++phase)
          sum = ByteMath::multiply_add(sum, a[phase][i / 4], ByteMath::split(Words(words[i % 4]), phase));
        sums[v][i / 4][i % 4] = sum;
      }
    }
  }
  for (int64_t v = 0; v < registers; ++v) {
    for (int r = 0; r < kRows; ++r) write_zipped(tiles, r, v * native::kBytes, native::kBytes, sums[v][r]);
  }
}

void multiply_one_row(const Tiles& tiles) {
  const int64_t registers = tiles.columns / native::kBytes, whole = registers * native::kBytes;
  // One of two is the row of ones.
  with_constant<native::kHasByteDot ? 2 : 1>(tiles.rows, [&]<int kRows>() {
    (tiles.unsigned_b ? stream_zipped<kRows, true> : stream_zipped<kRows, false>)(tiles, registers);
  });
  Tiles last_columns = tiles;
  last_columns.b.data += whole;
  last_columns.sums += whole * sizeof(uint32_t);
  last_columns.columns -= whole;
  multiply_zipped(last_columns);
}

template <class Out>
void finish_as(const Finish& given) {
  const Finish finish = given;
  const ZeroPoints zeros = given.zeros == nullptr ? ZeroPoints{} : *given.zeros;
  const auto* of_columns = reinterpret_cast<const uint32_t*>(zeros.of_columns);
  const int64_t c_stride = finish.c.column_stride, scale_stride = finish.scale.column_stride,
                stride = finish.out.column_stride;
  for (int64_t row = 0; row < finish.rows; ++row) {
    const auto* sums = reinterpret_cast<const uint32_t*>(finish.sums.from(row, 0).data);
    const auto* c = reinterpret_cast<const Out*>(finish.c.from(row, 0).data);
    const auto* scale = reinterpret_cast<const float*>(finish.scale.from(row, 0).data);
    auto* out = reinterpret_cast<Out*>(finish.out.from(row, 0).data);
    const uint32_t row_sum = of_columns == nullptr ? 0 : zeros.row_sums[row],
                   row_zero = zeros.column_sums == nullptr ? 0 : zeros.of_rows[row];
    const auto write = [&](int64_t column, int64_t count, bool is_contiguous) KERNLET_LAMBDA_INLINE {
      const auto read = [&](const auto* from, int64_t step) KERNLET_LAMBDA_INLINE {
        return is_contiguous ? load_register(from + column) : load_strided(from + column * step, step, count);
      };
      Words sum = read(sums, 1);
      if (of_columns != nullptr) sum -= read(of_columns, 1) * row_sum;
      if (zeros.column_sums != nullptr) sum -= read(zeros.column_sums, 1) * row_zero;
      Register<Out> y;
      if constexpr (std::is_same_v<Out, float>) {
        y = __builtin_convertvector(Ints(sum), native::Floats) * read(scale, scale_stride);
      } else {
        y = sum;
      }
      if (c != nullptr) y += read(c, c_stride);
      is_contiguous ? store_register(out + column, y)
                    : store_strided(out + column * stride, stride, y, count);
    };
    int64_t column = 0;
    if (stride == 1 && (c == nullptr || c_stride == 1) && (scale == nullptr || scale_stride == 1)) {
      for (; column + native::kWidth <= finish.columns; column += native::kWidth)
        write(column, native::kWidth, true);
    }
    for (; column < finish.columns; column += native::kWidth) write(column, finish.columns - column, false);
  }
}

void finish(const Finish& given) {
  (given.out.dtype == DType::f32 ? finish_as<float> : finish_as<uint32_t>)(given);
}

#if defined(KERNLET_HAS_PAIR_DOT)
// A lone row would leave half of each smmla idle.
void multiply_packed(const Tiles& tiles) {
  tiles.rows == 1 ? multiply_tiles<ByteMath>(tiles) : multiply_integer_pairs(tiles);
}
#else
constexpr Multiply multiply_packed = multiply_tiles<ByteMath>;
#endif

constexpr Arithmetic kBytes{.target = Target::KERNLET_TARGET,
                            .sum_type = DType::i32,
                            .step_values = 4,
                            .a_step_bytes = 4 * ByteMath::kPhases,
                            .panel_columns = kPanelRegisters * native::kWidth,
                            .pack_a = pack_a,
                            .pack_b = pack_words<1>,
                            .pack_constant = pack_words<1>,
                            .packed = multiply_packed,
                            .constant = multiply_packed,
                            .stream = multiply_zipped,
                            .one_row = multiply_one_row,
                            .dots = multiply_dots<ByteMath>,
                            .finish = finish,
                            .a_bytes = kPackedA};

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(IntegerProductLoops, kBytes, native::kHasByteDot)

}  // namespace kernlet
