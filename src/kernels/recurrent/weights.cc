#include "kernels/recurrent/weights.h"

#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/copy/loops.h"

namespace kernlet {
namespace {

// Of the inputs or the hidden units.
constexpr int64_t kMaxWidth = int64_t{1} << 24;

// Rows [gates * hidden, depth] become the two panels of a tile.
void pack_tile(const PackedRecurrent& packed, const ConstView& weight, int64_t depth, int64_t tile,
               float* to) {
  std::fill_n(to, kGateColumns * depth, 0.0F);
  const Matrix source{as_operand(weight.data), weight.strides[1], weight.strides[0], DType::f32};
  for (int64_t column = 0; column < kGateColumns && !weight.absent(); column += kLanes) {
    const int64_t unit = tile * packed.tile_units + column % packed.tile_units;
    if (unit >= packed.hidden) continue;
    float* lanes =
        to + column / kConstantPanelColumns * kConstantPanelColumns * depth + column % kConstantPanelColumns;
    active_loops<CopyLoops>().copy(
        source.from(0, column / packed.tile_units * packed.hidden + unit),
        {reinterpret_cast<std::byte*>(lanes), kConstantPanelColumns, 1, DType::f32}, depth,
        smaller(kLanes, packed.hidden - unit));
  }
}

}  // namespace

int64_t RecurrentWeights::storage_bytes(Cell cell, int64_t inputs, int64_t hidden) {
  require(smaller(inputs, hidden) >= 1 && larger(inputs, hidden) <= kMaxWidth, "RecurrentWeights: ", inputs,
          " inputs and ", hidden, " hidden units; expected 1 to ", kMaxWidth, " of each");
  return PackedRecurrent(cell, inputs, hidden).floats() * int64_t{sizeof(float)} + kAlignment;
}

RecurrentWeights::RecurrentWeights(Cell cell, const ConstView& input_weight, const ConstView& hidden_weight,
                                   const ConstView& bias, std::span<std::byte> storage, Executor& executor)
    : cell_(cell), inputs_(input_weight.shape.last()), hidden_(hidden_weight.shape.last()) {
  constexpr const char* kName = "RecurrentWeights";
  const int64_t bytes = storage_bytes(cell, inputs_, hidden_), rows = PackedRecurrent(*this).gates * hidden_;
  require_shape(kName, "hidden_weight", hidden_weight, {rows, hidden_}, {DType::f32});
  require_shape(kName, "input_weight", input_weight, {rows, inputs_}, {DType::f32});
  if (!bias.absent()) require_shape(kName, "bias", bias, {rows}, {DType::f32});
  data_ = borrow_or_allocate(kName, storage, bytes, true);
  const PackedRecurrent packed(*this);
  parallel_for(executor, team_size_moving(executor, 2 * bytes), packed.tiles,
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t tile = begin; tile < end; ++tile) {
                   pack_tile(packed, input_weight, inputs_, tile, packed.of_input(tile));
                   pack_tile(packed, hidden_weight, hidden_, tile, packed.of_hidden(tile));
                   pack_tile(packed, with_trailing_axes(bias, 1), 1, tile, packed.bias(tile));
                 }
               });
}

}  // namespace kernlet
