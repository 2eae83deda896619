#pragma once

// GGML's blocks as they lie in a file. docs/kernels/quant.md says how each is read.

#include <cstdint>

namespace kernlet {

// Callers' bytes may have any alignment.
#pragma pack(push, 1)

struct BlockQ8_0 {
  static constexpr int kValues = 32;
  uint16_t scale;
  int8_t codes[32];
};

struct BlockQ4_0 {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint8_t nibbles[16];
};

struct BlockQ4_1 {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint16_t min;
  uint8_t nibbles[16];
};

struct BlockQ5_0 {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint32_t high_bits;
  uint8_t nibbles[16];
};

struct BlockQ5_1 {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint16_t min;
  uint32_t high_bits;
  uint8_t nibbles[16];
};

struct BlockIQ4NL {
  static constexpr int kValues = 32;
  uint16_t scale;
  uint8_t nibbles[16];
};

struct BlockMXFP4 {
  static constexpr int kValues = 32;
  uint8_t scale;  // a power of two
  uint8_t nibbles[16];
};

struct BlockQ2K {
  static constexpr int kValues = 256;
  uint8_t factors[16];
  uint8_t bit_pairs[64];
  uint16_t scale;
  uint16_t min;
};

struct BlockQ3K {
  static constexpr int kValues = 256;
  uint8_t high_bits[32];
  uint8_t bit_pairs[64];
  uint8_t factors[12];
  uint16_t scale;
};

struct BlockQ4K {
  static constexpr int kValues = 256;
  uint16_t scale;
  uint16_t min;
  uint8_t factors[12];
  uint8_t nibbles[128];
};

struct BlockQ5K {
  static constexpr int kValues = 256;
  uint16_t scale;
  uint16_t min;
  uint8_t factors[12];
  uint8_t high_bits[32];
  uint8_t nibbles[128];
};

struct BlockQ6K {
  static constexpr int kValues = 256;
  uint8_t nibbles[128];
  uint8_t high_bits[64];
  int8_t factors[16];
  uint16_t scale;
};

struct BlockIQ4XS {
  static constexpr int kValues = 256;
  uint16_t scale;
  uint16_t high_factors;
  uint32_t low_factors;
  uint8_t nibbles[128];
};

struct BlockQ8K {
  static constexpr int kValues = 256;
  float scale;
  int8_t codes[256];
  int16_t sums[16];
};

#pragma pack(pop)

template <class Block>
inline constexpr bool kBlockHasMin = requires(Block block) {
  block.min;
};

// The others are only read as stored.
template <class Block>
inline constexpr bool kIsQuantizable = __is_same(Block, BlockQ8_0) || __is_same(Block, BlockQ4_0) ||
                                       __is_same(Block, BlockQ8K);

// The three float formats, q8_k, and the list.
inline constexpr int kFormatCount = 4
#define KERNLET_BLOCK_FORMAT(name, Block, Reader) +1  // NOLINT(bugprone-macro-parentheses)
#include "kernels/quant/formats.inc"
#undef KERNLET_BLOCK_FORMAT
    ;
inline constexpr int kMaxBlockValues = 256;

}  // namespace kernlet
