#pragma once

#include "kernels/linear/loops.h"

namespace kernlet::KERNLET_TARGET {

// Applies the bias and the epilogue to a tile of sums, [token][row] with `width` rows, and writes it
// out. Rows past the product's last are dropped.
void finish_tile(const Product& product, const float* sums, int width, int64_t first_row, Range tokens);

}  // namespace kernlet::KERNLET_TARGET
