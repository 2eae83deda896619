#pragma once

// Matrices in every layout, for the tests of the dense products.

#include <cstring>

#include "kernels/common/views.h"
#include "kernels/registry/inputs.h"

namespace kernlet {

enum class Layout : uint8_t { rows, columns, padded_rows, padded_columns, backwards, gapped };
inline constexpr int kLayouts = 6;

// Memory that ends at a guard page, with 0xff in any gaps.
struct TestMatrix {
  View view;
  std::span<std::byte> memory;

  TestMatrix(Inputs& inputs, int64_t rows, int64_t columns, DType dtype, Layout layout) {
    const Dims choices[] = {{columns, 1},  {1, rows},     {columns + 3, 1},
                            {1, rows + 5}, {-columns, 1}, {2 * columns + 1, -2}};
    const Dims& strides = choices[static_cast<int>(layout)];
    const int64_t down = (rows - 1) * strides[0], across = (columns - 1) * strides[1],
                  size = element_bytes(dtype);
    memory = inputs.bytes((std::abs(down) + std::abs(across) + 1) * size);
    view = {memory.data() + (larger(0, -down) + larger(0, -across)) * size, dtype, {rows, columns}, strides};
  }

  std::byte* at(int64_t row, int64_t column) const {
    return static_cast<std::byte*>(tail_of(row_at(view, row), column).data);
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t row = 0; row < view.shape[0]; ++row) {
      for (int64_t column = 0; column < view.shape[1]; ++column) visit(at(row, column));
    }
  }

  // Bytes over their whole range. Floats get small whole numbers, whose sums are exact in any order.
  const TestMatrix& fill(Inputs& inputs) const {
    const bool bytes = element_bytes(view.dtype) == 1;
    for_each([&](std::byte* element) {
      if (!bytes) return set_element(element, view.dtype, static_cast<double>(inputs.between(-4, 4)));
      *element = static_cast<std::byte>(inputs.between(0, 255));
    });
    return *this;
  }

  // Erases the elements, and tells whether the gaps are as they were.
  bool erase() const {
    for_each([&](std::byte* element) { std::memset(element, 0xff, element_bytes(view.dtype)); });
    return std::ranges::all_of(memory, [](std::byte byte) { return byte == std::byte{0xff}; });
  }

  // As [rows, columns], repeating an axis of one element.
  Numbers spread(int64_t rows, int64_t columns) const {
    const auto stride = [&](int axis) { return view.shape[axis] > 1 ? view.strides[axis] : 0; };
    return numbers_of({view.data, view.dtype, {rows, columns}, {stride(0), stride(1)}});
  }
};

}  // namespace kernlet
