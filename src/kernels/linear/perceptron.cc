#include "kernels/linear/perceptron.h"

#include "core/parallel.h"
#include "kernels/linear/packing.h"
#include "kernels/linear/project.h"
#include "kernels/quant/format.h"

namespace kernlet {
namespace {

// A share is a whole number of the widest tile. One band alone would wait for its two chains of additions.
constexpr int64_t kShareBands = 4;

}  // namespace

Perceptron::Perceptron(std::span<const Weights* const> layers, Arena& arena) {
  for (const Weights* weights : layers) {
    const Format format = weights->format();
    const LinearLoops::ForFormat& loops = active_loops<LinearLoops>().formats[static_cast<int>(format)];
    const int64_t rows = weights->rows(), columns = weights->columns(),
                  blocks = ceil_div(columns, loops.block_values);
    std::byte* prepared =
        is_float(format) && !layers_.empty() ? nullptr : arena.allocate(blocks * loops.reserved_bytes).data();
    layers_.push_back({{PackedAccess::data(*weights), rows, columns, blocks,
                        prepared != nullptr ? prepared : layers_.back().product.out.data, dense_row(nullptr),
                        dense_row(arena.allocate_array<float>(rows).data()), 0, Epilogue::activate,
                        Activation::silu, prefetches(format, 1), /*streams=*/true},
                       format,
                       prepared,
                       ceil_div(rows, kBandRows) * band_bytes(format, columns) / kStreamBytesPerCycle});
  }
  layers_.back().product.epilogue = Epilogue::store;
}

// Shares are fixed, so that a thread finds its weights in its own L2.
void Perceptron::run_share(const void* context, int task) {
  const auto& layer = *static_cast<const Layer*>(context);
  const int64_t bands = ceil_div(layer.product.rows, kBandRows), shares = ceil_div(bands, kShareBands);
  const auto start = [&](int index) { return smaller(shares * index / layer.team * kShareBands, bands); };
  // Other cores wrote most of the input. Where they are far away, asking for it all at once saves 7%.
  if (layer.team > 1 && layer.prepared == nullptr) {
    for (int64_t column = 0; column < layer.product.columns; column += kLanes)
      __builtin_prefetch(static_cast<const float*>(layer.product.activations) + column);
  }
  const DefaultFloatMode mode;
  layer.multiply(layer.product, {start(task), start(task + 1)}, {0, 1}, nullptr);
}

void Perceptron::run(const float* x, const float* bias, float* out, Executor& executor) {
  const auto& all_loops = active_loops<LinearLoops>();
  const DefaultFloatMode mode;
  layers_.front().product.bias = dense_row(bias);
  layers_.back().product.out = dense_row(out);
  Row input = dense_row(x);
  for (Layer& layer : layers_) {
    const LinearLoops::ForFormat& loops = all_loops.formats[static_cast<int>(layer.format)];
    const int team =
        team_size(executor, layer.cycles,
                  smaller(ceil_div(layer.product.rows, kShareBands * kBandRows), kMaxStreamTeam));
    // Writing the same values again would take the line from the other threads.
    if (layer.team != team || layer.multiply != loops.multiply) {
      layer.team = team;
      layer.multiply = loops.multiply;
    }
    if (layer.prepared != nullptr) loops.prepare(input, layer.product.columns, layer.prepared, 1);
    team == 1 ? run_share(&layer, 0) : executor.run(team, {run_share, &layer});
    input = layer.product.out;
  }
  record_path("linear", info(layers_.back().format).name, all_loops.target, "perceptron");
}

}  // namespace kernlet
