#pragma once

#include "kernels/registry/inputs.h"
#include "kernlet/rope.h"

namespace kernlet::reference {

Numbers rope_frequencies(int64_t dim, double theta, const RopeScaling& scaling);

// x is [tokens, heads, 2 * frequencies.size()].
Numbers rope(const Numbers& x, int64_t heads, int64_t position, const Numbers& frequencies,
             RopePairing pairing);

}  // namespace kernlet::reference
