#include "kernels/recurrent/reference.h"

#include <cmath>

namespace kernlet::reference {

Numbers recur(const RecurrentLayer& layer, const Numbers& x, Numbers hidden, Numbers cells) {
  const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
  const size_t units = layer.hidden, batch = hidden.size() / units;
  Numbers out;
  for (size_t row = 0; row < x.size() / layer.inputs; ++row) {
    const size_t state = row % batch * units;
    Numbers sums = layer.bias;
    for (size_t gate = 0; gate < sums.size(); ++gate) {
      for (size_t i = 0; i < layer.inputs; ++i)
        sums[gate] += layer.input_weight[gate * layer.inputs + i] * x[row * layer.inputs + i];
      for (size_t i = 0; i < units; ++i)
        sums[gate] += layer.hidden_weight[gate * units + i] * hidden[state + i];
    }
    for (size_t i = 0; i < units; ++i) {
      if (layer.cell == Cell::lstm) {
        cells[state + i] =
            sigmoid(sums[units + i]) * cells[state + i] + sigmoid(sums[i]) * std::tanh(sums[2 * units + i]);
        hidden[state + i] = sigmoid(sums[3 * units + i]) * std::tanh(cells[state + i]);
      } else {
        hidden[state + i] = layer.cell == Cell::tanh ? std::tanh(sums[i]) : std::fmax(sums[i], 0);
      }
      out.push_back(hidden[state + i]);
    }
  }
  return out;
}

}  // namespace kernlet::reference
