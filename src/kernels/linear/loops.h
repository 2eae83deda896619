#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"
#include "kernels/linear/layout.h"
#include "kernels/quant/blocks.h"
#include "kernlet/elementwise.h"

namespace kernlet {

// What becomes of y = x @ weights.T + bias.
enum class Epilogue : uint8_t {
  store,     // out = y
  add,       // out = out + y
  activate,  // out = activation(y)
  gate,      // out = activation(out) * y
};

// One matrix product, as the inner loops take it.
struct Product {
  const void* weights;
  int64_t rows;
  int64_t columns;
  int64_t blocks;  // in a row
  const void* activations;
  Row bias;
  Row out;  // of the first token
  int64_t out_stride;
  Epilogue epilogue;
  Activation activation;
  bool prefetches;        // false only for one token by a block format or the bf16 dot
  bool streams = false;   // its tokens are in groups of at most stream_group_tokens
  bool staggers = false;  // true only for one token on AVX2
};

struct Range {
  int64_t begin;
  int64_t end;
};

// How far ahead of its reads a stream of packed weights is requested: about 130 ns of one core's 30 GB/s,
// which covers a trip to DRAM.
inline constexpr int kPrefetchBytes = 4096;

// Up to this many tokens are bound by memory. On every target, weights are decoded in registers as they
// stream past them.
inline constexpr int kStreamTokens = 4;

// With more tokens than stream, a strip of bands is decoded to bytes once and then meets every token. A strip
// is as many bands as fit here, or one: small enough for any L2 of 256 KB or more to hold beside the tokens.
inline constexpr int64_t kStripBytes = int64_t{160} << 10;

// The most that a block of a band can take once decoded, per column. For smmla its factors are there twice.
inline constexpr int64_t kDecodedBandBytesPerColumn = kIsArm ? 52 : 45;

struct LinearLoops {
  using HasByteDotVariants = void;
  struct ForFormat {
    int block_values;
    int activation_bytes;  // of one block of one token
    int reserved_bytes;    // the most that those are on any target
    int group_tokens;
    int stream_group_tokens;
    int most_streamed_tokens;
    // Writes one token's blocks, `group_width` blocks apart.
    void (*prepare)(Row x, int64_t columns, void* blocks, int64_t group_width);
    // `tokens` starts at a group, and ends at one or at the last token.
    void (*multiply)(const Product& product, Range bands, Range tokens, void* scratch);
    // If set, tokens that do not stream are written by this instead, in pairs.
    void (*prepare_paired)(Row x, int64_t columns, void* activations, int64_t token,
                           int64_t tokens) = nullptr;
  };

  Target target;
  const ForFormat* formats;  // by Format
};

// Only `avx512_bf16` has these.
struct Bf16DotLinearLoops {
  Target target;
  LinearLoops::ForFormat pairs;
};

}  // namespace kernlet
