#pragma once

// Packs B for the dot instructions, whose lanes take a word of consecutive values along K: two bf16
// or four bytes. u8 is shifted to s8.

#include "kernels/matmul/loops.h"
#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

KERNLET_INLINE int32_t sign_flip(bool wanted) { return wanted ? static_cast<int32_t>(0x80808080) : 0; }

template <int kSize>
void pack_words_by_rows(const Matrix& b, int64_t depth, int64_t columns, const Panels& given) {
  constexpr int kValues = 4 / kSize;
  const Panels to = given;
  const int32_t flip = sign_flip(b.dtype == DType::u8);
  const int64_t row_bytes = b.row_bytes(), stride = b.column_stride;
  constexpr int64_t kRun = kValues * native::kWidth;
  for (int64_t k = 0; k < depth; k += kValues) {
    const std::byte* source = b.data + k * row_bytes;
    const auto pack = [&](int64_t column, int64_t count, auto load) KERNLET_LAMBDA_INLINE {
      native::Ints words[kValues];
      KERNLET_UNROLL
      for (int i = 0; i < kValues; ++i) words[i] = kSize == 1 ? load(i) ^ flip : load(i);
      interleave<kSize>(words);
      order_pieces(words);
      KERNLET_UNROLL
      for (int i = 0; i < kValues; ++i) {
        if (i * native::kWidth < count)
          store_as(to.at(k / kValues, column + i * native::kWidth, 4), words[i]);
      }
    };
    int64_t column = 0;
    for (; stride == 1 && k + kValues <= depth && column + kRun <= columns; column += kRun) {
      pack(column, kRun, [&](int i) KERNLET_LAMBDA_INLINE {
        const std::byte* from = source + i * row_bytes + column * kSize;
        prefetch(from, 2 * kValues * row_bytes);
        return load_as<native::Ints>(from);
      });
    }
    for (; column < columns; column += kRun) {
      pack(column, columns - column, [&](int i) KERNLET_LAMBDA_INLINE {
        if (k + i >= depth) return native::splat(flip);
        return load_elements<kSize>(source + i * row_bytes + column * stride * kSize, stride,
                                    columns - column);
      });
    }
  }
}

// Contiguous columns already hold their words, which only need transposing.
template <int kSize>
void pack_words_by_columns(const Matrix& b, int64_t depth, int64_t columns, const Panels& given) {
  const Panels to = given;
  const int32_t flip = sign_flip(b.dtype == DType::u8);
  const int64_t bytes = depth * kSize;
  for (int64_t column = 0; column < columns; column += native::kWidth) {
    const int64_t count = smaller(native::kWidth, columns - column);
    for (int64_t byte = 0; byte < bytes; byte += 16) {
      int64_t stride = b.column_stride * kSize;
      const std::byte* source = b.data + column * stride + byte;
      std::byte edge[native::kWidth * 16];
      if (count < native::kWidth || byte + 16 > bytes) {
        __builtin_memset(edge, 0, sizeof edge);
        for (int64_t i = 0; i < count; ++i)
          __builtin_memcpy(edge + 16 * i, source + i * stride, smaller(16, bytes - byte));
        source = edge;
        stride = 16;
      }
      native::Ints square[4];
      KERNLET_UNROLL
      for (int i = 0; i < 4; ++i) square[i] = load_spaced_pieces(source + i * stride, 4 * stride) ^ flip;
      interleave<4>(square);
      KERNLET_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (byte + 4 * i < bytes) store_as(to.at(byte / 4 + i, column, 4), square[i]);
      }
    }
  }
}

template <int kSize>
void pack_words(const Matrix& b, int64_t depth, int64_t columns, const Panels& to) {
  if (b.row_stride == 1 && b.column_stride != 1) return pack_words_by_columns<kSize>(b, depth, columns, to);
  pack_words_by_rows<kSize>(b, depth, columns, to);
}

}  // namespace kernlet::KERNLET_TARGET
