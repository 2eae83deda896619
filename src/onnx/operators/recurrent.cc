#include "kernlet/recurrent.h"

#include "kernlet/copy.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

constexpr int kInputWeight = 1, kHiddenWeight = 2, kBias = 3, kLengths = 4, kFirstState = 5, kPeepholes = 7;

// One direction's weights. `storage(bytes)` gives their memory.
template <class Storage>
RecurrentWeights pack(Cell cell, const ConstView& of_input, const ConstView& of_hidden, const ConstView& bias,
                      int64_t directions, int64_t direction, const Storage& storage) {
  const int64_t gates = cell == Cell::lstm ? 4 : 1, hidden = of_hidden.shape[2], inputs = of_input.shape[2],
                rows = gates * hidden;
  require(of_input.shape == Dims{directions, rows, inputs} &&
              of_hidden.shape == Dims{directions, rows, hidden} &&
              (bias.absent() || bias.shape == Dims{directions, 2 * rows}),
          "W, R and B have shapes ", of_input.shape, ", ", of_hidden.shape, " and ", bias.shape,
          ", which do not fit ", directions, " directions");
  std::vector<float> memory(rows * (inputs + hidden + 1));
  const View first(memory.data(), {rows, inputs}), second(memory.data() + rows * inputs, {rows, hidden}),
      both_biases(memory.data() + rows * (inputs + hidden), {rows});
  // ONNX's gates are input, output, forget and cell.
  constexpr int64_t kOnnxGate[] = {0, 2, 3, 1};
  for (int64_t gate = 0; gate < gates; ++gate) {
    const auto from = [&](const ConstView& view, int64_t skipped = 0) {
      return slice(picked(view, 0, direction), 0, skipped + kOnnxGate[gate] * hidden, hidden);
    };
    const auto to = [&](const View& view) { return slice(view, 0, gate * hidden, hidden); };
    copy(from(of_input), to(first), this_thread());
    copy(from(of_hidden), to(second), this_thread());
    if (!bias.absent()) add(from(bias), from(bias, rows), to(both_biases), this_thread());
  }
  return {cell,
          first,
          second,
          both_biases,
          storage(RecurrentWeights::storage_bytes(cell, inputs, hidden)),
          this_thread()};
}

Cell read_cell(NodeReader& node, bool is_lstm, int64_t directions) {
  const auto given =
      node.attribute<std::vector<std::string>>("activations").value_or(std::vector<std::string>{});
  const Cell cell = is_lstm ? Cell::lstm : !given.empty() && given[0] == "Relu" ? Cell::relu : Cell::tanh;
  for (size_t index = 0; index < given.size() && index < static_cast<size_t>(directions * (is_lstm ? 3 : 1));
       ++index) {
    const char* expected = cell == Cell::relu ? "Relu" : is_lstm && index % 3 == 0 ? "Sigmoid" : "Tanh";
    require(given[index] == expected, "activation ", index, " is ", given[index], "; only ", expected,
            " is taken");
  }
  return cell;
}

// The same steps from the last to the first.
template <class Void>
BasicView<Void> backwards(const BasicView<Void>& view) {
  return stepped(view, 0, view.shape[0] - 1, view.shape[0], -1);
}

template <bool kIsLstm>
Compute build_recurrent(NodeReader& node) {
  require(!node.has_input(kLengths) && !node.has_input(kPeepholes),
          "sequence_lens and peepholes are not taken");
  node.expect("layout", 0);
  node.expect("input_forget", 0);
  const std::string way = node.text("direction", "forward");
  require(way == "forward" || way == "reverse" || way == "bidirectional", "direction is ", way);
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const std::optional<int64_t> stated_size = node.attribute<int64_t>("hidden_size");
  const Cell cell = read_cell(node, kIsLstm, directions);

  std::vector<RecurrentWeights> packed;
  if (node.packs(kInputWeight) && node.packs(kHiddenWeight) &&
      (!node.has_input(kBias) || node.packs(kBias))) {
    for (int64_t direction = 0; direction < directions; ++direction)
      packed.push_back(pack(cell, node.take_constant(kInputWeight), node.take_constant(kHiddenWeight),
                            node.has_input(kBias) ? node.take_constant(kBias) : ConstView{}, directions,
                            direction, [&](int64_t bytes) { return node.storage(bytes); }));
  }
  return [=, reverses = way == "reverse"](Run& run) {
    const ConstView& x = run.input(0);
    const int64_t hidden = packed.empty() ? run.input(kHiddenWeight).shape[2] : packed[0].hidden();
    require(x.rank() == 3, "X has shape ", x.shape, "; expected [steps, batch, inputs]");
    require(stated_size.value_or(hidden) == hidden, "hidden_size is ", stated_size.value_or(0),
            ", but R is for ", hidden);
    const auto result = [&](int index, const Dims& shape) {
      return run.wants(index) ? run.output(index, shape) : run.scratch(shape, DType::f32);
    };
    const View out = result(0, {x.shape[0], directions, x.shape[1], hidden});
    View states[2];
    for (int index = 0; index < (kIsLstm ? 2 : 1); ++index) {
      const float zero = 0;
      const ConstView& initial = run.input(kFirstState + index);
      states[index] = result(1 + index, {directions, x.shape[1], hidden});
      require(initial.absent() || initial.shape == states[index].shape, "an initial state has shape ",
              initial.shape, "; expected ", states[index].shape);
      copy(initial.absent() ? ConstView(&zero, {}) : initial, states[index], this_thread());
    }
    for (int64_t direction = 0; direction < directions; ++direction) {
      const RecurrentWeights weights =
          !packed.empty() ? packed[direction]
                          : pack(cell, run.input(kInputWeight), run.input(kHiddenWeight), run.input(kBias),
                                 directions, direction, [&](int64_t bytes) { return run.workspace(bytes); });
      const bool is_reversed = reverses || direction == 1;
      const ConstView from = is_reversed ? backwards(x) : x;
      const View steps = picked(out, 1, direction), to = is_reversed ? backwards(steps) : steps,
                 state = picked(states[0], 0, direction);
      const Workspace workspace = run.workspace(recurrent_workspace_bytes(weights, x.shape[1]));
      kIsLstm ? lstm(from, weights, state, picked(states[1], 0, direction), to, workspace, run.executor())
              : rnn(from, weights, state, to, workspace, run.executor());
    }
  };
}

constexpr Operator kOperators[] = {
    {"", "RNN", 7, kSingleType, Worth::gains, build_recurrent<false>},
    {"", "LSTM", 7, kSingleType, Worth::gains, build_recurrent<true>},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace kernlet::onnx
