#pragma once

#include <vector>

#include "kernels/quant/panels.h"
#include "kernlet/quant.h"

namespace kernlet {

struct FormatInfo {
  Format format;
  const char* name;
  int64_t block_values;
  int64_t block_bytes;
  bool is_quantizable = true;
  // Where a block's scale lies, and whether a min follows it.
  int64_t scale_offset = 0;
  bool has_min = false;
  bool has_bit_field = false;
  WordOrder word_order = {};
};

const FormatInfo& info(Format format);

constexpr bool is_float(Format format) { return format <= Format::bf16; }
constexpr Format format_of(DType dtype) { return static_cast<Format>(dtype); }
// For a float format.
constexpr DType dtype_of(Format format) { return static_cast<DType>(format); }

// In either case.
bool is_named(Format format, std::string_view name);

// All but q8_k.
std::vector<Format> weight_formats();

// Throws unless quantize() can make `format`.
void require_quantizable(const char* operation, Format format);
[[noreturn]] void fail_unquantizable_value(const char* operation, Format format);

}  // namespace kernlet
