#pragma once

#include <memory>
#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

enum class Cell : uint8_t { tanh, relu, lstm };

/// One layer in one direction, packed once. Immutable; copies share memory.
///
/// Packing goes into `storage` if any is lent, which must outlive the weights, else into new memory.
class KERNLET_API RecurrentWeights {
 public:
  /// In f32 and PyTorch's layout: [gates * hidden, inputs], [gates * hidden, hidden], and [gates * hidden] or
  /// {}. An LSTM's four gates are input, forget, cell and output. `bias` is the sum of PyTorch's two.
  RecurrentWeights(Cell cell, const ConstView& input_weight, const ConstView& hidden_weight,
                   const ConstView& bias, std::span<std::byte> storage = {},
                   Executor& executor = default_executor());

  static int64_t storage_bytes(Cell cell, int64_t inputs, int64_t hidden);

  Cell cell() const { return cell_; }
  int64_t inputs() const { return inputs_; }
  int64_t hidden() const { return hidden_; }

 private:
  friend struct PackedRecurrent;

  std::shared_ptr<std::byte> data_;
  Cell cell_;
  int64_t inputs_;
  int64_t hidden_;
};

/// Enough for any number of steps and threads.
KERNLET_API int64_t recurrent_workspace_bytes(const RecurrentWeights& weights, int64_t batch);

/// Runs x [steps, batch, inputs] into out [steps, batch, hidden], which may be `x`. All views are f32. A
/// state is [batch, hidden]: it is read, and left as after the last step. Views that run backwards give the
/// other direction.
KERNLET_API void rnn(const ConstView& x, const RecurrentWeights& weights, const View& hidden_state,
                     const View& out, Workspace workspace, Executor& executor = default_executor());
KERNLET_API void lstm(const ConstView& x, const RecurrentWeights& weights, const View& hidden_state,
                      const View& cell_state, const View& out, Workspace workspace,
                      Executor& executor = default_executor());

}  // namespace kernlet
