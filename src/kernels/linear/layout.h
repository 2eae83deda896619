#pragma once

// The packed form of weights: the same on every target, and as large as the rows it came from.

#include "core/arithmetic.h"
#include "kernlet/half.h"

namespace kernlet {

// A panel is 16 rows, one to a lane. A band is two panels: the widest tile, and the unit that threads
// share out. Rows are padded with zeros to whole bands.
inline constexpr int kBandRows = 2 * kLanes;

// One GGML block from each of a panel's rows, transposed: each f16 field and each 4-byte word of the
// block becomes a vector. A panel is its blocks in order.
template <int kHalves, int kWords>
struct PanelBlock {
  Float16 halves[kHalves][kLanes];
  uint32_t words[kWords][kLanes];
};

// Float formats are stored by bands, as [column][row]: a whole band, so that one token has at least two
// chains of additions in one stream. A band's slice of 128 columns (16 KB of f32) stays in L1.
inline constexpr int kFloatBlockValues = 128;

// Activations, as prepared for one format's loop. Tokens are stored in groups as wide as the tile,
// block by block, so that a tile reads them as one stream.
struct FloatActivations {
  float values[kFloatBlockValues];
};

struct SmallActivations {
  int8_t codes[32];
  float scale;
  // The seed of the block's sum; for a format with a min, the bits of scale * the sum of the codes.
  int32_t extras[1];
};

struct SuperActivations {
  int8_t codes[256];
  float scale;
  // The seed of each sub-block's sum; for a format with mins, the sub-blocks' sums as int16 pairs.
  int32_t extras[16];
};

}  // namespace kernlet
