#pragma once

#include <cstdint>

namespace kernlet {

// Never defined: only a back end knows where its memory is, and how to reach it.
struct DeviceMemory;

// Rows of floats in a back end's memory. An image or a sequence has a row for each place, and its channels
// along the row. The default one stands for an absent optional argument.
struct Buffer {
  DeviceMemory* memory = nullptr;
  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  bool absent() const { return memory == nullptr; }
  bool operator==(const Buffer&) const = default;

  Buffer some_rows(int64_t first, int64_t count) const {
    return {memory, offset + first * stride, count, columns, stride};
  }
  Buffer row(int64_t index) const { return some_rows(index, 1); }
  Buffer some_columns(int64_t first, int64_t count) const {
    return {memory, offset + first, rows, count, stride};
  }
  // The first row, `count` times over. For inputs only.
  Buffer repeated(int64_t count) const { return {memory, offset, count, columns, 0}; }
};

}  // namespace kernlet
