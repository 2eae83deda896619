#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

/// How a row of numbers is stored. The block formats are GGML's; q8_k holds activations only.
enum class Format : uint8_t {
  f32,
  f16,
  bf16,
  q8_k,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  iq4_nl,
  mxfp4,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_xs
};

KERNLET_API std::string_view name(Format format);
/// Takes either case: "q4_k" or "Q4_K". "int8" is q8_0.
KERNLET_API Format parse_format(std::string_view name);

/// The bytes that `columns` values take. Throws unless they are a whole number of blocks.
KERNLET_API int64_t row_bytes(Format format, int64_t columns);

/// Stores each row of x (its last axis) in a float format, q8_0, q4_0 or q8_k. The block formats
/// refuse a NaN, an infinity, and a value too large for their scale.
KERNLET_API void quantize(const ConstView& x, Format format, std::span<std::byte> blocks,
                          Executor& executor = default_executor());

KERNLET_API void dequantize(std::span<const std::byte> blocks, Format format, const View& out,
                            Executor& executor = default_executor());

/// The format of the activations that vec_dot pairs with a block format: q8_0 or q8_k.
KERNLET_API Format vec_dot_activations(Format weights);

/// out[r] = the product of row r of `weights`, left as GGML stores them, with one row of activations.
KERNLET_API void vec_dot(std::span<const std::byte> weights, Format format,
                         std::span<const std::byte> activations, std::span<float> out,
                         Executor& executor = default_executor());

}  // namespace kernlet
