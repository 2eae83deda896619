#include "kernels/quant/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/quant/blocks.h"

namespace kernlet::reference {
namespace {

double half(uint16_t bits) { return to_float(Float16{bits}); }

// In a block of 32, byte i holds value i in its low nibble and value i + 16 in its high one.
int nibble(const uint8_t* nibbles, int i) { return i < 16 ? nibbles[i] & 15 : nibbles[i - 16] >> 4; }

int five_bits(const uint8_t* nibbles, uint32_t high_bits, int i) {
  return nibble(nibbles, i) + 16 * static_cast<int>(high_bits >> i & 1);
}

double value_at(const BlockQ8_0& block, int i) { return half(block.scale) * block.codes[i]; }
double value_at(const BlockQ4_0& block, int i) { return half(block.scale) * (nibble(block.nibbles, i) - 8); }
double value_at(const BlockQ5_0& block, int i) {
  return half(block.scale) * (five_bits(block.nibbles, block.high_bits, i) - 16);
}
double value_at(const BlockQ5_1& block, int i) {
  return half(block.scale) * five_bits(block.nibbles, block.high_bits, i) + half(block.min);
}
double value_at(const BlockQ4_1& block, int i) {
  return half(block.scale) * nibble(block.nibbles, i) + half(block.min);
}

int uneven_level(int code) {
  constexpr int kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return kLevels[code];
}

double value_at(const BlockIQ4NL& block, int i) {
  return half(block.scale) * uneven_level(nibble(block.nibbles, i));
}

// Eight sub-blocks of 32, each with a 6-bit scale.
double value_at(const BlockIQ4XS& block, int i) {
  const int sub = i / 32, first = 16 * sub;
  const int scale =
      static_cast<int>(block.low_factors >> 4 * sub & 15) + 16 * (block.high_factors >> 2 * sub & 3);
  return half(block.scale) * (scale - 32) * uneven_level(nibble(block.nibbles + first, i % 32));
}

// A sign, two bits of exponent and one of mantissa.
double value_at(const BlockMXFP4& block, int i) {
  constexpr double kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int code = nibble(block.nibbles, i);
  return std::ldexp(code < 8 ? kMagnitudes[code] : 0 - kMagnitudes[code - 8], block.scale - 127);
}

// Q2_K and Q3_K: two halves of 128, and sixteen sub-blocks of 16.
int bit_pair(const uint8_t* bit_pairs, int i) {
  return bit_pairs[i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3;
}

double value_at(const BlockQ2K& block, int i) {
  const int factors = block.factors[i / 16];
  return half(block.scale) * (factors & 15) * bit_pair(block.bit_pairs, i) - half(block.min) * (factors >> 4);
}

double value_at(const BlockQ3K& block, int i) {
  const int sub = i / 16;
  const int scale =
      (block.factors[sub % 8] >> (sub / 8 * 4) & 15) + 16 * (block.factors[8 + sub % 4] >> (sub / 4 * 2) & 3);
  const int code = bit_pair(block.bit_pairs, i) + 4 * (block.high_bits[i % 32] >> (i / 32) & 1);
  return half(block.scale) * (scale - 32) * (code - 4);
}

double value_at(const BlockQ8K& block, int i) { return double{block.scale} * block.codes[i]; }

// Q4_K and Q5_K: eight sub-blocks of 32, each with a 6-bit scale and a 6-bit min.
template <class Block>
double value_with_mins(const Block& block, int i, int fifth_bit) {
  const int sub = i / 32;
  const uint8_t* f = block.factors;
  const int scale = sub < 4 ? f[sub] & 63 : (f[sub + 4] & 15) + 16 * (f[sub - 4] >> 6);
  const int min = sub < 4 ? f[sub + 4] & 63 : (f[sub + 4] >> 4) + 16 * (f[sub] >> 6);
  const int byte = block.nibbles[sub / 2 * 32 + i % 32];
  const int code = (sub % 2 == 0 ? byte & 15 : byte >> 4) + 16 * fifth_bit;
  return half(block.scale) * scale * code - half(block.min) * min;
}

double value_at(const BlockQ4K& block, int i) { return value_with_mins(block, i, 0); }
double value_at(const BlockQ5K& block, int i) {
  return value_with_mins(block, i, block.high_bits[i % 32] >> (i / 32) & 1);
}

// Q6_K: two halves of 128, and a signed 8-bit scale for each 16 values.
double value_at(const BlockQ6K& block, int i) {
  const int side = i / 128, place = i % 128;
  const int byte = block.nibbles[64 * side + place % 64];
  const int low = place < 64 ? byte & 15 : byte >> 4;
  const int high = block.high_bits[32 * side + place % 32] >> (place / 32 * 2) & 3;
  const int sub = i / 16;
  return half(block.scale) * block.factors[sub] * (low + 16 * high - 32);
}

template <class Block>
Numbers values_of(std::span<const std::byte> blocks) {
  Numbers values;
  for (size_t offset = 0; offset < blocks.size(); offset += sizeof(Block)) {
    Block block;
    std::memcpy(&block, &blocks[offset], sizeof block);
    for (int i = 0; i < Block::kValues; ++i) values.push_back(value_at(block, i));
  }
  return values;
}

// The quantizers work in f32, because that rounding is part of what GGML's bytes are.
void quantize_block(const float* x, float extreme, BlockQ8_0& block) {
  const float scale = std::abs(extreme) / 127, inverse = scale == 0 ? 0 : 1 / scale;
  block.scale = to_float16(scale).bits;
  for (int i = 0; i < 32; ++i) block.codes[i] = static_cast<int8_t>(std::round(x[i] * inverse));
}

void quantize_block(const float* x, float extreme, BlockQ4_0& block) {
  const float scale = extreme / -8, inverse = scale == 0 ? 0 : 1 / scale;
  block.scale = to_float16(scale).bits;
  const auto code = [&](int i) { return std::min(15, static_cast<int>(x[i] * inverse + 8.5F)); };
  for (int i = 0; i < 16; ++i) block.nibbles[i] = static_cast<uint8_t>(code(i) + 16 * code(i + 16));
}

void quantize_block(const float* x, float extreme, BlockQ8K& block) {
  if (extreme == 0) return;
  const float inverse = -127 / extreme;
  block.scale = 1 / inverse;
  for (int i = 0; i < 256; ++i) {
    block.codes[i] = static_cast<int8_t>(std::nearbyint(x[i] * inverse));
    block.sums[i / 16] = static_cast<int16_t>(block.sums[i / 16] + block.codes[i]);
  }
}

template <class Block>
std::vector<std::byte> blocks_of(const Numbers& values) {
  const std::vector<float> x(values.begin(), values.end());
  std::vector<std::byte> blocks(x.size() / Block::kValues * sizeof(Block));
  for (size_t first = 0; first < x.size(); first += Block::kValues) {
    float extreme = 0;
    for (int i = 0; i < Block::kValues; ++i) {
      if (std::abs(x[first + i]) > std::abs(extreme)) extreme = x[first + i];
    }
    Block block{};
    quantize_block(&x[first], extreme, block);
    std::memcpy(&blocks[first / Block::kValues * sizeof block], &block, sizeof block);
  }
  return blocks;
}

}  // namespace

Numbers dequantize(std::span<const std::byte> blocks, Format format) {
  const auto floats = [&](DType dtype) {
    return numbers_of({blocks.data(), dtype, {std::ssize(blocks) / element_bytes(dtype)}, {1}});
  };
  switch (format) {
    case Format::f32: return floats(DType::f32);
    case Format::f16: return floats(DType::f16);
    case Format::bf16: return floats(DType::bf16);
#define KERNLET_BLOCK_FORMAT(name, Block, Reader) \
  case Format::name:                              \
    return values_of<Block>(blocks);
#include "kernels/quant/formats.inc"
#undef KERNLET_BLOCK_FORMAT
    case Format::q8_k: return values_of<BlockQ8K>(blocks);
  }
  return {};
}

std::vector<std::byte> quantize(const Numbers& values, Format format) {
  if (format == Format::q8_0) return blocks_of<BlockQ8_0>(values);
  return format == Format::q4_0 ? blocks_of<BlockQ4_0>(values) : blocks_of<BlockQ8K>(values);
}

Numbers quantize_to_levels(const Numbers& values) {
  // In f32, as the operator defines it.
  const auto low = static_cast<float>(std::min(0.0, std::ranges::min(values))),
             high = static_cast<float>(std::max(0.0, std::ranges::max(values)));
  const float scale = high == low ? 1 : (high - low) / 255, zero = std::nearbyint(-low / scale);
  Numbers out;
  for (const double value : values)
    out.push_back(std::clamp(std::nearbyint(static_cast<float>(value) / scale) + zero, 0.0F, 255.0F));
  out.insert(out.end(), {scale, zero});
  return out;
}

Numbers product(const Numbers& x, const Numbers& weights, const Numbers& bias, size_t columns) {
  Numbers out;
  for (size_t token = 0; token < x.size() / columns; ++token) {
    for (size_t row = 0; row < weights.size() / columns; ++row) {
      double sum = bias.empty() ? 0 : bias[row];
      for (size_t column = 0; column < columns; ++column)
        sum += x[token * columns + column] * weights[row * columns + column];
      out.push_back(sum);
    }
  }
  return out;
}

}  // namespace kernlet::reference
