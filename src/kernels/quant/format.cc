#include "kernels/quant/format.h"

#include <algorithm>
#include <cctype>

#include "core/require.h"
#include "kernels/quant/blocks.h"

namespace kernlet {
namespace {

template <class Block>
constexpr FormatInfo block_format(const char* name) {
  return {name, Block::kValues, sizeof(Block), offsetof(Block, scale), kBlockHasMin<Block>};
}

constexpr FormatInfo kFormats[kFormatCount] = {{"f32", 1, 4},
                                               {"f16", 1, 2},
                                               {"bf16", 1, 2},
                                               block_format<BlockQ8_0>("q8_0"),
                                               block_format<BlockQ4_0>("q4_0"),
                                               block_format<BlockQ4_1>("q4_1"),
                                               block_format<BlockQ5_0>("q5_0"),
                                               block_format<BlockQ5_1>("q5_1"),
                                               block_format<BlockIQ4NL>("iq4_nl"),
                                               block_format<BlockMXFP4>("mxfp4"),
                                               block_format<BlockQ2K>("q2_k"),
                                               block_format<BlockQ3K>("q3_k"),
                                               block_format<BlockQ4K>("q4_k"),
                                               block_format<BlockQ5K>("q5_k"),
                                               block_format<BlockQ6K>("q6_k"),
                                               block_format<BlockIQ4XS>("iq4_xs"),
                                               block_format<BlockQ8K>("q8_k")};

}  // namespace

const FormatInfo& info(Format format) { return kFormats[static_cast<int>(format)]; }

std::string_view name(Format format) { return info(format).name; }

bool is_named(Format format, std::string_view name) {
  const std::string_view known = info(format).name;
  const auto same_letter = [](unsigned char given, unsigned char lower) {
    return std::tolower(given) == lower;
  };
  return std::equal(name.begin(), name.end(), known.begin(), known.end(), same_letter);
}

Format parse_format(std::string_view name) {
  for (int index = 0; index < kFormatCount; ++index) {
    if (is_named(static_cast<Format>(index), name)) return static_cast<Format>(index);
  }
  fail("unknown format '", name, "'; expected one of ",
       join(kFormats, [](const auto& format) { return format.name; }));
}

int64_t row_bytes(Format format, int64_t columns) {
  const FormatInfo& stored = info(format);
  require(columns >= 0 && columns <= int64_t{1} << 56 && columns % stored.block_values == 0, stored.name,
          ": a row of ", columns, " values; expected a multiple of ", stored.block_values);
  return columns / stored.block_values * stored.block_bytes;
}

Format vec_dot_activations(Format weights) {
  require(!is_float(weights) && weights != Format::q8_k, "vec_dot: weights in ", name(weights),
          "; expected a block format of weights, such as q4_0");
  return info(weights).block_values == BlockQ8K::kValues ? Format::q8_k : Format::q8_0;
}

std::vector<Format> weight_formats() {
  std::vector<Format> formats;
  for (int index = 0; index < kFormatCount; ++index) {
    if (static_cast<Format>(index) != Format::q8_k) formats.push_back(static_cast<Format>(index));
  }
  return formats;
}

void require_quantizable(const char* operation, Format format) {
  require(is_float(format) || format == Format::q8_0 || format == Format::q4_0 || format == Format::q8_k,
          operation, ": cannot quantize to ", name(format),
          ", which is only read as stored; expected f32, f16, bf16, q8_0 or q4_0");
}

void fail_unquantizable_value(const char* operation, Format format) {
  fail(operation, ": a value is NaN, infinite or too large for ", name(format));
}

}  // namespace kernlet
