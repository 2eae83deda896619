#include "kernels/common/views.h"
#include "kernels/quant/format.h"
#include "kernels/quant/loops.h"

namespace kernlet {
namespace {

const QuantLoops::ForFormat& dispatch(const char* operation, Format format) {
  const auto& loops = active_loops<QuantLoops>();
  record_path(operation, info(format).name, loops.target);
  return loops.formats[static_cast<int>(format)];
}

int64_t checked_row_bytes(const char* operation, Format format, const Dims& shape, size_t given) {
  const int64_t bytes = row_bytes(format, shape.last());
  require(static_cast<int64_t>(given) == bytes * row_count(shape), operation, ": ", given,
          " bytes; expected ", bytes * row_count(shape), " for shape ", shape, " in ", name(format));
  return bytes;
}

}  // namespace

void quantize(const ConstView& x, Format format, std::span<std::byte> blocks, Executor& executor) {
  require_valid("quantize", "x", x);
  require_quantizable("quantize", format);
  const int64_t bytes = checked_row_bytes("quantize", format, x.shape, blocks.size());
  const auto loop = dispatch("quantize", format).quantize;
  std::atomic<bool> refused = false;
  for_each_row(executor, x.shape, 2, [&](int64_t row) {
    if (!loop(row_at(x, row), blocks.data() + row * bytes, x.shape.last())) refused = true;
  });
  if (refused) fail_unquantizable_value("quantize", format);
}

void dequantize(std::span<const std::byte> blocks, Format format, const View& out, Executor& executor) {
  require_output("dequantize", out, out.shape);
  const int64_t bytes = checked_row_bytes("dequantize", format, out.shape, blocks.size());
  const auto loop = dispatch("dequantize", format).dequantize;
  for_each_row(executor, out.shape, 1,
               [&](int64_t row) { loop(blocks.data() + row * bytes, row_at(out, row), out.shape.last()); });
}

void vec_dot(std::span<const std::byte> weights, Format format, std::span<const std::byte> activations,
             std::span<float> out, Executor& executor) {
  const FormatInfo& paired = info(vec_dot_activations(format));
  const int64_t blocks = std::ssize(activations) / paired.block_bytes;
  require(blocks > 0 && blocks * paired.block_bytes == std::ssize(activations),
          "vec_dot: ", activations.size(), " bytes of activations; expected whole ", paired.name,
          " blocks of ", paired.block_bytes, " bytes");
  const Dims shape{std::ssize(out), blocks * paired.block_values};
  const int64_t bytes = row_bytes(format, shape[1]);
  require(std::ssize(weights) == bytes * shape[0], "vec_dot: ", weights.size(), " bytes of ", name(format),
          " weights; expected ", bytes * shape[0], " for ", shape[0], " rows as long as the ", shape[1],
          " activations");
  const auto loop = dispatch("vec_dot", format).vec_dot;
  parallel_for(executor, team_size(executor, shape.product() / 8), shape[0],
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t row = begin; row < end; ++row)
                   out[row] = loop(weights.data() + row * bytes, activations.data(), blocks);
               });
}

}  // namespace kernlet
