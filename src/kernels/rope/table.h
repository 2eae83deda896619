#pragma once

#include "kernlet/rope.h"

// RoPE in two steps, so that a model works out the angles once for all its layers.
namespace kernlet {

// For each value of a head its cosine, then for each its sine, negated for the first of a pair.
constexpr int64_t rope_table_floats(int64_t dim) { return 2 * dim; }

void check_rope(const ConstView& x, int64_t position, std::span<const double> frequencies, const View& out);

void fill_rope_table(int64_t position, std::span<const double> frequencies, RopePairing pairing,
                     float* table);

// Rotates x, [tokens, heads, dim]. `out` may be x itself, and `tables` holds one table for each token.
void apply_rope_tables(const float* tables, RopePairing pairing, const ConstView& x, const View& out,
                       Executor& executor);

}  // namespace kernlet
