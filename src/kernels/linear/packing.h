#pragma once

#include "kernlet/linear.h"

namespace kernlet {

// The library's own way in to the packed bytes.
class PackedAccess {
 public:
  // Weights to be filled by pack_rows().
  static Weights allocate(Format format, int64_t rows, int64_t columns, std::span<std::byte> storage);
  static std::byte* data(const Weights& weights) { return weights.data_.get(); }
};

// Rows as GGML stores them, or else an array of floats with any strides.
struct WeightSource {
  const std::byte* blocks = nullptr;
  Format format = Format::f32;
  ConstView matrix = {};
};

// Packs the rows from `begin`, a multiple of kBandRows, to `end`, converting them if need be. A
// loader calls it a slice at a time, so that it can release the source as it goes.
void pack_rows(const WeightSource& source, int64_t begin, int64_t end, const Weights& weights,
               Executor& executor);

// Copies `columns` values of a row, from `first` on, back into GGML's layout. Both are whole blocks.
void unpack_row(const Weights& weights, int64_t row, int64_t first, int64_t columns, std::byte* stored);

// The size of a band of packed weights.
int64_t band_bytes(Format format, int64_t columns);

}  // namespace kernlet
