#include "core/require.h"
#include "kernels/linear/reference.h"
#include "kernels/quant/format.h"
#include "kernels/quant/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/elementwise.h"
#include "kernlet/linear.h"

namespace kernlet {
namespace {

struct DrawnWeights {
  std::span<const std::byte> stored;
  Weights packed;
};

DrawnWeights draw_weights(Inputs& inputs, Format format) {
  const int64_t block = info(format).block_values;
  const int64_t rows = inputs.n(inputs.between(8, 150)),
                columns = inputs.k(block * inputs.between(1, 768 / block), block);
  const auto stored = inputs.blocks(format, rows, columns);
  return {stored, Weights::from_blocks(stored, format, rows, columns,
                                       inputs.bytes(Weights::storage_bytes(format, rows, columns)))};
}

Trial linear_trial(Inputs& inputs, Format format, Precision precision = Precision::exact) {
  const DrawnWeights drawn = draw_weights(inputs, format);
  const Weights& weights = drawn.packed;
  const int64_t tokens = inputs.m(inputs.one_in(2) ? inputs.between(1, 6) : inputs.between(7, 30));
  const View x = inputs.gaussian({tokens, weights.columns()});
  // Then the reference holds whether or not this CPU's path rounds x.
  if (precision == Precision::fast) {
    const View rounded = inputs.output(x.shape, DType::bf16);
    cast(x, rounded);
    cast(rounded, x);
  }
  const View bias = inputs.one_in(2) ? inputs.gaussian({weights.rows()}) : View{};
  const View out = inputs.output({tokens, weights.rows()});
  const Workspace workspace = inputs.bytes(linear_workspace_bytes(weights, tokens, inputs.threads()));
  return {[=](Executor& executor) { linear(x, weights, bias, out, workspace, precision, executor); },
          [=] { return numbers_of(out); },
          [=] {
            return reference::linear(numbers_of(x), drawn.stored, format, numbers_of(bias),
                                     weights.columns());
          },
          2.0 * static_cast<double>(tokens * weights.rows() * weights.columns())};
}

Trial embedding_trial(Inputs& inputs, Format format) {
  const DrawnWeights drawn = draw_weights(inputs, format);
  const Weights& table = drawn.packed;
  std::vector<int32_t> ids(inputs.m(inputs.between(1, 20)));
  for (int32_t& id : ids) id = static_cast<int32_t>(inputs.between(0, table.rows() - 1));
  const auto expected = [=] {
    const Numbers values = rounded_to_f32(reference::dequantize(drawn.stored, format));
    Numbers rows;
    for (const int32_t id : ids)
      rows.insert(rows.end(), values.begin() + id * table.columns(),
                  values.begin() + (id + 1) * table.columns());
    return rows;
  };
  const View out = inputs.output({std::ssize(ids), table.columns()});
  return {[=](Executor& executor) { embedding(ids, table, out, executor); }, [=] { return numbers_of(out); },
          expected};
}

}  // namespace

void list_linear_kernels(KernelList& kernels) {
  for (const Format format : weight_formats()) {
    kernels.push_back({text_of("linear/", name(format)), 1e-5,
                       [=](Inputs& inputs) { return linear_trial(inputs, format); }});
  }
  kernels.push_back({"linear/bf16_fast", 1e-5,
                     [](Inputs& inputs) { return linear_trial(inputs, Format::bf16, Precision::fast); },
                     false});
  for (const Format format : weight_formats()) {
    kernels.push_back({text_of("embedding/", name(format)), 0,
                       [=](Inputs& inputs) { return embedding_trial(inputs, format); }});
  }
}

}  // namespace kernlet
