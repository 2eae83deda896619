#include "kernels/linear/packing.h"

#include <cstring>

#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/linear/layout.h"
#include "kernels/quant/format.h"
#include "kernels/quant/loops.h"

namespace kernlet {
namespace {

// Far above any model, and low enough that no size in bytes can overflow.
constexpr int64_t kMaxExtent = int64_t{1} << 28;

// Rows are converted and packed this many columns at a time, through the stack: a band's share of
// them stays in L1 while its rows are scattered into it.
constexpr int64_t kSliceColumns = kMaxBlockValues;

// Where a GGML block keeps its header, which starts with its scale, and its words.
struct BlockFields {
  int64_t header;
  int64_t first_header;
  int64_t words;
  int64_t first_word;
};

BlockFields fields_of(Format format) {
  const FormatInfo& stored = info(format);
  const int64_t header = header_bytes(stored.block_bytes);
  return {header, stored.scale_offset, (stored.block_bytes - header) / 4,
          stored.scale_offset == 0 ? header : 0};
}

// Bit 4s + b moves to bit 8b + s, where one shift lines it up with byte b of step s. In terms of a
// bit's 5-bit index that is a rotation, done as four swaps of two index bits.
template <bool kPack>
uint32_t transpose_bit_field(uint32_t bits) {
  struct Swap {
    int distance;
    uint32_t mask;
  };
  constexpr Swap kSwaps[] = {{1, 0x22222222}, {3, 0x0a0a0a0a}, {6, 0x00cc00cc}, {12, 0x0000f0f0}};
#pragma GCC unroll 4
  for (int step = 0; step < 4; ++step) {
    const Swap swap = kSwaps[kPack ? step : 3 - step];
    const uint32_t different = (bits ^ (bits >> swap.distance)) & swap.mask;
    bits ^= different | different << swap.distance;
  }
  return bits;
}

template <bool kPack, size_t kBytes>
void move_field(std::byte* stored, std::byte* packed) {
  std::memcpy(kPack ? packed : stored, kPack ? stored : packed, kBytes);
}

// Copies part of a row between GGML's layout and the packed one, in either direction.
template <bool kPack>
void move_row(const Weights& weights, int64_t row, int64_t first, int64_t columns, std::byte* stored) {
  const FormatInfo& format = info(weights.format());
  const int64_t size = format.block_bytes, band_size = band_bytes(weights.format(), weights.columns());
  std::byte* band = PackedAccess::data(weights) + row / kBandRows * band_size;
  if (is_float(weights.format())) {
    std::byte* packed = band + (first * kBandRows + row % kBandRows) * size;
    for (int64_t column = 0; column < columns; ++column, stored += size, packed += kBandRows * size) {
      size == 4 ? move_field<kPack, 4>(stored, packed) : move_field<kPack, 2>(stored, packed);
    }
    return;
  }
  const BlockFields fields = fields_of(weights.format());
  const int64_t lane = row % kLanes;
  std::byte* packed =
      band + row % kBandRows / kLanes * (band_size / 2) + first / format.block_values * kLanes * size;
  for (int64_t done = 0; done < columns;
       done += format.block_values, stored += size, packed += kLanes * size) {
    if (fields.header == 1) move_field<kPack, 1>(stored, packed + lane);
    for (int64_t half = 0; half < fields.header / 2; ++half) {
      move_field<kPack, 2>(stored + fields.first_header + 2 * half, packed + 2 * (half * kLanes + lane));
    }
    std::byte* words = packed + fields.header * kLanes + 4 * lane;
    for (int64_t word = 0; word < fields.words; ++word) {
      move_field<kPack, 4>(stored + fields.first_word + 4 * word,
                           words + int64_t{4} * format.word_order.place[word] * kLanes);
    }
    if (format.has_bit_field) {
      std::byte* copy = kPack ? words : stored + fields.first_word;
      uint32_t bits = 0;
      std::memcpy(&bits, copy, sizeof bits);
      bits = transpose_bit_field<kPack>(bits);
      std::memcpy(copy, &bits, sizeof bits);
    }
  }
}

// A slice of a source row in the weights' format: where it lies, or converted into `buffer`. Null if
// a value cannot be stored.
const std::byte* converted_slice(const QuantLoops& loops, const WeightSource& source, const Weights& weights,
                                 int64_t row, int64_t first, int64_t columns, std::byte* buffer) {
  float widened[kSliceColumns];
  Row values = dense_row(widened);
  if (source.blocks == nullptr) {
    values = tail_of(row_at(source.matrix, row), first);
    if (values.stride == 1 && format_of(values.dtype) == weights.format())
      return static_cast<std::byte*>(values.data);
  } else {
    const FormatInfo& from = info(source.format);
    const std::byte* stored =
        source.blocks + (row * weights.columns() + first) / from.block_values * from.block_bytes;
    if (source.format == weights.format()) return stored;
    loops.formats[static_cast<int>(source.format)].dequantize(stored, values, columns);
  }
  return loops.formats[static_cast<int>(weights.format())].quantize(values, buffer, columns) ? buffer
                                                                                             : nullptr;
}

}  // namespace

int64_t band_bytes(Format format, int64_t columns) { return kBandRows * row_bytes(format, columns); }

void pack_rows(const WeightSource& source, int64_t begin, int64_t end, const Weights& weights,
               Executor& executor) {
  const auto& loops = active_loops<QuantLoops>();
  const int64_t band_size = band_bytes(weights.format(), weights.columns());
  std::atomic<bool> refused = false;
  const auto pack_band = [&](int64_t top) {
    const int64_t bottom = smaller(top + kBandRows, end);
    if (bottom - top < kBandRows)
      std::memset(PackedAccess::data(weights) + top / kBandRows * band_size, 0, band_size);
    for (int64_t first = 0; first < weights.columns(); first += kSliceColumns) {
      const int64_t columns = smaller(kSliceColumns, weights.columns() - first);
      for (int64_t row = top; row < bottom; ++row) {
        alignas(kAlignment) std::byte buffer[kSliceColumns * sizeof(float)];
        const std::byte* stored = converted_slice(loops, source, weights, row, first, columns, buffer);
        if (stored == nullptr) return refused.store(true);
        move_row<true>(weights, row, first, columns, const_cast<std::byte*>(stored));
      }
    }
  };
  const int team = team_size(executor, (end - begin) * weights.columns());
  parallel_for(executor, team, ceil_div(end - begin, kBandRows), [&](int64_t first, int64_t last, int) {
    for (int64_t band = first; band < last; ++band) pack_band(begin + band * kBandRows);
  });
  if (refused) fail_unquantizable_value("Weights", weights.format());
}

void unpack_row(const Weights& weights, int64_t row, int64_t first, int64_t columns, std::byte* stored) {
  move_row<false>(weights, row, first, columns, stored);
}

Weights PackedAccess::allocate(Format format, int64_t rows, int64_t columns, std::span<std::byte> storage) {
  Weights weights;
  weights.data_ = borrow_or_allocate("Weights", storage, Weights::storage_bytes(format, rows, columns), true);
  weights.format_ = format;
  weights.rows_ = rows;
  weights.columns_ = columns;
  return weights;
}

int64_t Weights::storage_bytes(Format format, int64_t rows, int64_t columns) {
  require(format != Format::q8_k, "Weights: q8_k holds activations, not weights");
  require(rows >= 1 && rows <= kMaxExtent && columns >= 1 && columns <= kMaxExtent, "Weights: shape ",
          Dims{rows, columns}, "; expected sizes from 1 to ", kMaxExtent);
  return ceil_div(rows, kBandRows) * band_bytes(format, columns) + kAlignment;
}

Weights::Weights(const ConstView& matrix, std::optional<Format> format, std::span<std::byte> storage,
                 Executor& executor) {
  require_valid("Weights", "the matrix", matrix);
  require(matrix.rank() == 2, "Weights: shape ", matrix.shape, "; expected [out, in]");
  const Format stored = format.value_or(format_of(matrix.dtype));
  require_quantizable("Weights", stored);
  *this = PackedAccess::allocate(stored, matrix.shape[0], matrix.shape[1], storage);
  pack_rows({.matrix = matrix}, 0, rows_, *this, executor);
}

Weights Weights::from_blocks(std::span<const std::byte> blocks, Format format, int64_t rows, int64_t columns,
                             std::span<std::byte> storage, Executor& executor) {
  storage_bytes(format, rows, columns);
  const int64_t expected = rows * row_bytes(format, columns);
  require(std::ssize(blocks) == expected, "Weights: ", blocks.size(), " bytes; expected ", expected,
          " for shape ", Dims{rows, columns}, " in ", name(format));
  Weights weights = PackedAccess::allocate(format, rows, columns, storage);
  pack_rows({blocks.data(), format}, 0, rows, weights, executor);
  return weights;
}

}  // namespace kernlet
