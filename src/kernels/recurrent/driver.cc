#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/matmul/loops.h"
#include "kernels/recurrent/weights.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

// The inputs of this many rows are projected in one product, ahead of their steps: enough to hide the reading
// of the weights, and few enough that the sums stay in the cache.
constexpr int64_t kProjectedRows = 192;
// Threads share out tiles of the columns, and rows by this many.
constexpr int64_t kBlockRows = 96;

// The workspace, in floats. States have a cache line after each row, which keeps rows out of each other's
// sets.
struct Layout {
  Layout(const PackedRecurrent& packed, int64_t batch)
      : steps(larger(1, kProjectedRows / larger(1, batch))),
        input_stride(round_up(packed.inputs, kLanes) + kLanes),
        state_stride(packed.tiles * packed.tile_units + kLanes),
        hidden(steps * batch * input_stride),
        cells(hidden + (steps + 1) * batch * state_stride),
        sums(cells + batch * state_stride),
        total(sums + steps * batch * packed.tiles * kGateColumns) {}

  int64_t steps;  // that are projected together
  int64_t input_stride, state_stride;
  int64_t hidden, cells, sums, total;
};

class Recurrence {
 public:
  Recurrence(const RecurrentWeights& weights, int64_t batch, Workspace workspace, Executor& executor)
      : cell_(weights.cell()),
        packed_(weights),
        batch_(batch),
        layout_(packed_, batch),
        memory_(reinterpret_cast<float*>(aligned_part(workspace).data())),
        executor_(executor) {}

  Target target() const { return loops_.target; }

  void run(const ConstView& x, const View& hidden_state, const View& cell_state, const View& out) const {
    const View cells(memory_ + layout_.cells, hidden_state.shape, {layout_.state_stride, 1});
    const auto state_after = [&](int64_t steps) {
      return View(hidden_at(steps), cells.shape, cells.strides);
    };
    copy(hidden_state, state_after(0), executor_);
    if (cell_ == Cell::lstm) {
      std::fill_n(memory_ + layout_.cells, batch_ * layout_.state_stride, 0.0F);
      copy(cell_state, cells, executor_);
    }
    for (int64_t first = 0; first < x.shape[0]; first += layout_.steps) {
      const int64_t steps = smaller(layout_.steps, x.shape[0] - first);
      copy(slice(x, 0, first, steps),
           {memory_,
            {steps, batch_, packed_.inputs},
            {batch_ * layout_.input_stride, layout_.input_stride, 1}},
           executor_);
      project(steps * batch_);
      for (int64_t step = 0; step < steps; ++step) advance(step);
      copy({hidden_at(1),
            {steps, batch_, packed_.hidden},
            {batch_ * layout_.state_stride, layout_.state_stride, 1}},
           slice(out, 0, first, steps), executor_);
      copy(state_after(steps), state_after(0), executor_);
    }
    copy(state_after(0), hidden_state, executor_);
    if (cell_ == Cell::lstm) copy(cells, cell_state, executor_);
  }

 private:
  float* hidden_at(int64_t step) const {
    return memory_ + layout_.hidden + step * batch_ * layout_.state_stride;
  }
  float* sums_at(int64_t tile, int64_t row) const {
    return memory_ + layout_.sums + (tile * layout_.steps * batch_ + row) * kGateColumns;
  }

  // Calls body(tile, first row, rows) on as many threads as a product of this depth deserves.
  template <class Body>
  void for_each_tile(int64_t rows, int64_t depth, const Body& body) const {
    const int64_t blocks = ceil_div(rows, kBlockRows), weights = packed_.tiles * kGateColumns * depth;
    parallel_shares(executor_, team_size_moving(executor_, 4 * weights, rows * weights / 24),
                    packed_.tiles * blocks, [&](int64_t begin, int64_t end, int) {
                      for (int64_t unit = begin; unit < end; ++unit) {
                        const int64_t row = unit % blocks * kBlockRows;
                        body(unit / blocks, row, smaller(kBlockRows, rows - row));
                      }
                    });
  }

  void multiply(const float* a, int64_t a_stride, float* weights, int64_t depth, int64_t rows, float* sums,
                Accumulate accumulate) const {
    constexpr int64_t kFloat = sizeof(float), kStepBytes = kConstantPanelColumns * kFloat;
    Tiles tiles{};
    tiles.a_stride = a_stride * kFloat;
    tiles.sums = reinterpret_cast<std::byte*>(sums);
    tiles.sums_stride = kGateColumns * kFloat;
    tiles.rows = rows;
    tiles.columns = kGateColumns;
    for (int64_t first = 0; first < depth; first += kSliceSteps) {
      tiles.a = reinterpret_cast<const std::byte*>(a + first);
      tiles.b = {reinterpret_cast<std::byte*>(weights) + first * kStepBytes, kStepBytes,
                 kConstantPanelColumns, depth * kStepBytes, true};
      tiles.depth = smaller(kSliceSteps, depth - first);
      tiles.accumulate = first == 0 ? accumulate : Accumulate::add;
      multiply_(tiles);
    }
  }

  void project(int64_t all_rows) const {
    for_each_tile(all_rows, packed_.inputs, [&](int64_t tile, int64_t row, int64_t rows) {
      multiply(memory_ + row * layout_.input_stride, layout_.input_stride, packed_.of_input(tile),
               packed_.inputs, rows, sums_at(tile, row), Accumulate::store);
    });
  }

  void advance(int64_t step) const {
    for_each_tile(batch_, packed_.hidden, [&](int64_t tile, int64_t row, int64_t rows) {
      float* sums = sums_at(tile, step * batch_ + row);
      const int64_t stride = layout_.state_stride, place = row * stride + tile * packed_.tile_units;
      multiply(hidden_at(step) + row * stride, stride, packed_.of_hidden(tile), packed_.hidden, rows, sums,
               Accumulate::add);
      loops_.update(cell_, {sums, packed_.bias(tile), hidden_at(step + 1) + place,
                            memory_ + layout_.cells + place, stride, rows});
    });
  }

  const RecurrentLoops& loops_ = active_loops<RecurrentLoops>();
  Multiply multiply_ = active_loops<FloatProductLoops>().types[static_cast<int>(DType::f32)].constant;
  Cell cell_;
  PackedRecurrent packed_;
  int64_t batch_;
  Layout layout_;
  float* memory_;
  Executor& executor_;
};

void recur(const char* operation, bool is_lstm, const ConstView& x, const RecurrentWeights& weights,
           const View& hidden_state, const View& cell_state, const View& out, Workspace workspace,
           Executor& executor) {
  require((weights.cell() == Cell::lstm) == is_lstm, operation, ": the weights are those of an ",
          is_lstm ? "RNN" : "LSTM");
  require_valid(operation, "x", x, {DType::f32});
  require(x.rank() == 3 && x.shape[2] == weights.inputs(), operation, ": x has shape ", x.shape,
          "; expected [steps, batch, ", weights.inputs(), "]");
  const int64_t batch = x.shape[1];
  require_output(operation, out, {x.shape[0], batch, weights.hidden()}, {DType::f32});
  require_apart_or_in_place(operation, "x", x, out);
  const std::pair<const char*, const View*> states[] = {{"the hidden state", &hidden_state},
                                                        {"the cell state", &cell_state}};
  for (const auto& [name, state] : std::span(states, is_lstm ? 2 : 1)) {
    require_output(operation, *state, {batch, weights.hidden()}, {DType::f32}, name);
    require_apart(operation, name, *state, out);
  }
  require_apart(operation, states[0].first, hidden_state, cell_state, states[1].first);
  require_workspace(operation, workspace, recurrent_workspace_bytes(weights, batch));

  const Recurrence recurrence(weights, batch, workspace, executor);
  if (batch > 0) recurrence.run(x, hidden_state, cell_state, out);
  record_path(operation, "f32", recurrence.target(), "fused");
}

}  // namespace

int64_t recurrent_workspace_bytes(const RecurrentWeights& weights, int64_t batch) {
  require(batch >= 0 && batch <= int64_t{1} << 30, "recurrent_workspace_bytes: a batch of ", batch,
          "; expected 0 to 2^30");
  return Layout(PackedRecurrent(weights), batch).total * int64_t{sizeof(float)} + kAlignment;
}

void rnn(const ConstView& x, const RecurrentWeights& weights, const View& hidden_state, const View& out,
         Workspace workspace, Executor& executor) {
  recur("rnn", false, x, weights, hidden_state, {}, out, workspace, executor);
}

void lstm(const ConstView& x, const RecurrentWeights& weights, const View& hidden_state,
          const View& cell_state, const View& out, Workspace workspace, Executor& executor) {
  recur("lstm", true, x, weights, hidden_state, cell_state, out, workspace, executor);
}

}  // namespace kernlet
