#include <algorithm>

#include "core/require.h"
#include "kernels/quant/blocks.h"
#include "kernels/quant/format.h"
#include "kernels/quant/levels.h"
#include "kernels/quant/reference.h"
#include "kernels/registry/registry.h"

namespace kernlet {
namespace {

Numbers numbers_of_bytes(std::span<const std::byte> bytes) {
  Numbers numbers;
  for (const std::byte byte : bytes) numbers.push_back(static_cast<int>(byte));
  return numbers;
}

int64_t draw_columns(Inputs& inputs, Format format) {
  const int64_t block = info(format).block_values;
  return inputs.k(block * inputs.between(1, 1024 / block), block);
}

Trial dequantize_trial(Inputs& inputs, Format format) {
  const int64_t rows = inputs.m(inputs.between(1, 40)), columns = draw_columns(inputs, format);
  const auto blocks = inputs.blocks(format, rows, columns);
  const View out = inputs.output({rows, columns});
  return {[=](Executor& executor) { dequantize(blocks, format, out, executor); },
          [=] { return numbers_of(out); },
          [=] { return rounded_to_f32(reference::dequantize(blocks, format)); }};
}

Trial quantize_trial(Inputs& inputs, Format format) {
  const int64_t rows = inputs.m(inputs.between(1, 40)), columns = draw_columns(inputs, format);
  const View x = inputs.gaussian({rows, columns});
  const auto blocks = inputs.bytes(rows * row_bytes(format, columns));
  return {[=](Executor& executor) { quantize(x, format, blocks, executor); },
          [=] { return numbers_of_bytes(blocks); },
          [=] { return numbers_of_bytes(reference::quantize(numbers_of(x), format)); }};
}

Trial levels_trial(Inputs& inputs) {
  const int64_t count = inputs.m(inputs.between(1, 90)) * inputs.k(inputs.between(1, 300));
  const Numbers values =
      numbers_of(inputs.values({count}, DType::f32, 1, static_cast<float>(inputs.between(-6, 6))));
  const std::span x(reinterpret_cast<float*>(inputs.bytes(4 * count).data()), count);
  std::ranges::transform(values, x.begin(), [](double value) { return static_cast<float>(value); });
  const std::span levels(reinterpret_cast<uint8_t*>(inputs.bytes(count).data()), count);
  const auto grid = std::make_shared<LevelGrid>();
  return {[=](Executor& executor) { *grid = quantize_to_levels(x, levels, executor); },
          [=] {
            Numbers numbers(levels.begin(), levels.end());
            numbers.insert(numbers.end(), {grid->scale, static_cast<double>(grid->zero)});
            return numbers;
          },
          [=] { return reference::quantize_to_levels(values); }};
}

Trial vec_dot_trial(Inputs& inputs, Format format) {
  const int64_t rows = inputs.n(inputs.between(8, 300)), columns = draw_columns(inputs, format);
  const Format paired = vec_dot_activations(format);
  const auto weights = inputs.blocks(format, rows, columns), x = inputs.blocks(paired, 1, columns);
  const std::span out(reinterpret_cast<float*>(inputs.bytes(4 * rows).data()), rows);
  return {[=](Executor& executor) { vec_dot(weights, format, x, out, executor); },
          [=] { return Numbers(out.begin(), out.end()); },
          [=] {
            return reference::product(reference::dequantize(x, paired),
                                      reference::dequantize(weights, format), {}, columns);
          },
          2.0 * static_cast<double>(rows * columns)};
}

}  // namespace

void list_quant_kernels(KernelList& kernels) {
  const auto list = [&](const char* kernel, Format format, double tolerance, Trial (*draw)(Inputs&, Format)) {
    kernels.push_back({text_of(kernel, '/', name(format)), tolerance,
                       [=](Inputs& inputs) { return draw(inputs, format); }});
  };
  for (int index = 0; index < kFormatCount; ++index)
    list("dequantize", static_cast<Format>(index), 0, dequantize_trial);
  for (const Format format : {Format::q8_0, Format::q4_0, Format::q8_k})
    list("quantize", format, 0, quantize_trial);
  kernels.push_back({"quantize_to_levels", 0, levels_trial});
  for (const Format format : weight_formats()) {
    if (!is_float(format)) list("vec_dot", format, 1e-5, vec_dot_trial);
  }
}

}  // namespace kernlet
