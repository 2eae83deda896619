#pragma once

// The packed form of weights: the same on every target, and as large as the rows it came from.

#include "core/arithmetic.h"
#include "kernlet/half.h"

namespace kernlet {

// A panel is 16 rows, one to a lane. A band is two panels: the widest tile, and the unit that threads
// share out. Rows are padded with zeros to whole bands.
inline constexpr int kBandRows = 2 * kLanes;

// What a block has beside its 4-byte words: a byte, or one or two fields of 16 bits.
constexpr int64_t header_bytes(int64_t block_bytes) { return (block_bytes - 1) % 4 + 1; }

// One GGML block from each of a panel's rows, transposed: each field of the header and each word of the
// block becomes a vector. A panel is its blocks in order.
template <int kBlockBytes>
struct PanelBlock {
  uint8_t header[header_bytes(kBlockBytes) * kLanes];
  uint32_t words[(kBlockBytes - 1) / 4][kLanes];
};

// Where each word of a GGML block goes among a PanelBlock's. Words lie in the order that they are first
// read: in GGML's, Zen 4's prefetcher loses the stream, and Q6_K runs at a third of the speed.
struct WordOrder {
  uint8_t place[52];
};

consteval WordOrder stored_order() {
  WordOrder order{};
  uint8_t next = 0;
  for (uint8_t& place : order.place) place = next++;
  return order;
}

// Q2_K has 4 words of factors and 16 of codes. Half of each serves half the columns.
consteval WordOrder q2_k_order() {
  WordOrder order{};
  uint8_t next = 0;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 2; ++i) order.place[2 * half + i] = next++;
    for (int step = 0; step < 8; ++step) order.place[4 + 8 * half + step] = next++;
  }
  return order;
}

// Q3_K has 8 words of high bits, 16 of low bits and 3 of factors.
consteval WordOrder q3_k_order() {
  WordOrder order{};
  uint8_t next = 0;
  for (int i = 0; i < 3; ++i) order.place[24 + i] = next++;
  for (int step = 0; step < 16; ++step) {
    order.place[8 + step] = next++;
    if (step < 8) order.place[step] = next++;
  }
  return order;
}

// Q5_K has 3 words of factors, 8 of high bits, then nibbles. Its first 8 steps read both.
consteval WordOrder q5_k_order() {
  WordOrder order = stored_order();
  uint8_t next = 3;
  for (int step = 0; step < 8; ++step) {
    order.place[11 + step] = next++;
    order.place[3 + step] = next++;
  }
  return order;
}

// Q6_K has 32 words of nibbles, 16 of high bits and 4 of factors. Half of each serves half the columns.
consteval WordOrder q6_k_order() {
  WordOrder order{};
  uint8_t next = 0;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 2; ++i) order.place[48 + 2 * half + i] = next++;
    for (int step = 0; step < 16; ++step) {
      order.place[16 * half + step] = next++;
      if (step < 8) order.place[32 + 8 * half + step] = next++;
    }
  }
  return order;
}

constexpr WordOrder kStoredOrder = stored_order(), kQ2KOrder = q2_k_order(), kQ3KOrder = q3_k_order(),
                    kQ5KOrder = q5_k_order(), kQ6KOrder = q6_k_order();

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
