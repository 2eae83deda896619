#pragma once

// The packed form of weights: the same on every target, and as large as the rows it came from.

#include "core/arithmetic.h"
#include "kernlet/half.h"

namespace kernlet {

// A band is two panels (quant/panels.h): the widest tile, and the unit that threads share out. Rows are
// padded with zeros to whole bands.
inline constexpr int kBandRows = 2 * kLanes;

// Float formats are stored by bands, as [column][row]: a whole band, so that one token has at least two
// chains of additions in one stream. A band's slice of 128 columns (16 KB of f32) stays in L1.
inline constexpr int kFloatBlockValues = 128;

// Activations, as prepared for one format's loop. Tokens are stored in groups as wide as the tile,
// block by block, so that a tile reads them as one stream.
struct FloatActivations {
  float values[kFloatBlockValues];
};

template <int kValues, int kPhases>
struct BlockActivations {
  // With two phases, each holds half the columns as int16.
  int8_t codes[kPhases][kValues];
  float scale;
  // The seed of each sub-block's sum. For a format with a min, the bits of scale * the sum of the codes; for
  // one with several, the sub-blocks' sums: as int16 pairs, or as a byte each of sum >> 7 and then of the
  // rest.
  int32_t extras[kValues == 32 ? 1 : 16];
};

// Two tokens' blocks, for smmla. Their bytes take turns in runs of 8, and their floats one by one.
template <int kValues>
struct PairedActivations {
  int8_t codes[1][2 * kValues];
  float scale[4];
  int32_t extras[kValues == 32 ? 4 : 16];
};

}  // namespace kernlet
