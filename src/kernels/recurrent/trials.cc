#include <cmath>

#include "kernels/recurrent/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

Trial recurrent_trial(Inputs& inputs, Cell cell) {
  const bool is_wide = inputs.one_in(4);
  const int64_t steps = inputs.unless_timed(inputs.between(1, 5), 8),
                batch = inputs.m(inputs.between(1, is_wide            ? 3
                                                   : inputs.one_in(3) ? 110
                                                                      : 8));
  const int64_t width = inputs.k(inputs.between(1, is_wide ? 300 : 24)),
                units = inputs.n(inputs.between(1, is_wide ? 280 : 24)),
                rows = units * (cell == Cell::lstm ? 4 : 1);
  const auto floats = [&](const Dims& shape, int64_t terms = 1) {
    return inputs.values(shape, DType::f32, 1 / std::sqrt(static_cast<float>(terms)));
  };
  const View of_input = floats({rows, width}, width), of_hidden = floats({rows, units}, 2 * units),
             bias = floats({rows});
  const View x = floats({steps, batch, width}), first_hidden = floats({batch, units}),
             first_cells = floats({batch, units});
  const View hidden = inputs.output({batch, units}), cells = inputs.output({batch, units}),
             out = inputs.output({steps, batch, units});
  const RecurrentWeights weights(cell, of_input, of_hidden, bias,
                                 inputs.bytes(RecurrentWeights::storage_bytes(cell, width, units)));
  const Workspace workspace = inputs.bytes(recurrent_workspace_bytes(weights, batch));
  const auto run = [=](Executor& executor) {
    copy(first_hidden, hidden, executor);
    copy(first_cells, cells, executor);
    cell == Cell::lstm ? lstm(x, weights, hidden, cells, out, workspace, executor)
                       : rnn(x, weights, hidden, out, workspace, executor);
  };
  return trial_into(
      out, run,
      [=] {
        return reference::recur({cell, static_cast<size_t>(width), static_cast<size_t>(units),
                                 numbers_of(of_input), numbers_of(of_hidden), numbers_of(bias)},
                                numbers_of(x), numbers_of(first_hidden), numbers_of(first_cells));
      },
      2.0 * static_cast<double>(steps * batch * rows * (width + units)));
}

}  // namespace

void list_recurrent_kernels(KernelList& kernels) {
  for (const auto& [name, cell] :
       {std::pair{"rnn/tanh", Cell::tanh}, {"rnn/relu", Cell::relu}, {"lstm", Cell::lstm}})
    kernels.push_back({name, 1e-5, [kind = cell](Inputs& inputs) { return recurrent_trial(inputs, kind); }});
}

}  // namespace kernlet
