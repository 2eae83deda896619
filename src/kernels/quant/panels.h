#pragma once

// How a block format's weights lie once they are packed for linear(). A panel is 16 rows, one to a lane.

#include "core/arithmetic.h"
#include "kernels/quant/blocks.h"

namespace kernlet {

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

  bool operator==(const WordOrder&) const = default;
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

template <class Block>
inline constexpr WordOrder kWordOrder = stored_order();
template <>
inline constexpr WordOrder kWordOrder<BlockQ2K> = q2_k_order();
template <>
inline constexpr WordOrder kWordOrder<BlockQ3K> = q3_k_order();
template <>
inline constexpr WordOrder kWordOrder<BlockQ5K> = q5_k_order();
template <>
inline constexpr WordOrder kWordOrder<BlockQ6K> = q6_k_order();

// Whether a block's first word holds bit 4 of every code. Packing transposes it.
template <class Block>
inline constexpr bool kHasBitField = __is_same(Block, BlockQ5_0) || __is_same(Block, BlockQ5_1);

}  // namespace kernlet
