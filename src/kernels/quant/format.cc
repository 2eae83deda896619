#include "kernels/quant/format.h"

#include <algorithm>
#include <cctype>

#include "core/require.h"

namespace kernlet {
namespace {

template <class Block>
constexpr FormatInfo block_format(Format format, const char* name) {
  return {format,
          name,
          Block::kValues,
          sizeof(Block),
          kIsQuantizable<Block>,
          offsetof(Block, scale),
          kBlockHasMin<Block>,
          kHasBitField<Block>,
          kWordOrder<Block>};
}

constexpr FormatInfo kFormats[] = {
    {Format::f32, "f32", 1, 4},
    {Format::f16, "f16", 1, 2},
    {Format::bf16, "bf16", 1, 2},
    block_format<BlockQ8K>(Format::q8_k, "q8_k"),
#define KERNLET_BLOCK_FORMAT(name, Block, Reader) block_format<Block>(Format::name, #name),
#include "kernels/quant/formats.inc"
#undef KERNLET_BLOCK_FORMAT
};
static_assert(std::ranges::is_sorted(kFormats, {}, &FormatInfo::format), "formats.inc is out of order");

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
  if (name == "int8") return Format::q8_0;
  for (const FormatInfo& known : kFormats) {
    if (is_named(known.format, name)) return known.format;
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
  for (const FormatInfo& known : kFormats) {
    if (known.format != Format::q8_k) formats.push_back(known.format);
  }
  return formats;
}

void require_quantizable(const char* operation, Format format) {
  require(info(format).is_quantizable, operation, ": cannot quantize to ", name(format),
          ", which is only read as stored; expected f32, f16, bf16, q8_0 or q4_0");
}

void fail_unquantizable_value(const char* operation, Format format) {
  fail(operation, ": a value is NaN, infinite or too large for ", name(format));
}

}  // namespace kernlet
