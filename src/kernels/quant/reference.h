#pragma once

#include "kernels/registry/inputs.h"

namespace kernlet::reference {

Numbers dequantize(std::span<const std::byte> blocks, Format format);

// To q8_0, q4_0 or q8_k.
std::vector<std::byte> quantize(const Numbers& values, Format format);

// The levels of DynamicQuantizeLinear, then its scale and its zero point.
Numbers quantize_to_levels(const Numbers& values);

// x [tokens, columns] times the transpose of weights [rows, columns], plus `bias` unless it is empty.
Numbers product(const Numbers& x, const Numbers& weights, const Numbers& bias, size_t columns);

}  // namespace kernlet::reference
