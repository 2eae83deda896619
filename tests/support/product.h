#pragma once

#include <vector>

#include "kernels/registry/inputs.h"
#include "kernlet/linear.h"

namespace kernlet {

using Floats = std::vector<float>;

inline Floats gaussian_floats(int64_t count, uint64_t seed, float deviation = 1) {
  const Numbers numbers = numbers_of(Inputs(seed).gaussian({count}, deviation));
  return {numbers.begin(), numbers.end()};
}

inline Weights random_weights(Format format, int64_t rows, int64_t columns, uint64_t seed = 0) {
  Inputs inputs(seed);
  return Weights::from_blocks(inputs.blocks(format, rows, columns), format, rows, columns);
}

// linear() of as many tokens as x holds.
inline Floats product(std::span<const float> x, const Weights& weights,
                      Executor& executor = default_executor(), const Floats& bias = {},
                      Precision precision = Precision::exact) {
  const int64_t tokens = std::ssize(x) / weights.columns();
  Floats out(tokens * weights.rows());
  std::vector<std::byte> workspace(linear_workspace_bytes(weights, tokens, executor.width()));
  linear({x.data(), {tokens, weights.columns()}}, weights,
         bias.empty() ? ConstView{} : ConstView(bias.data(), {weights.rows()}),
         {out.data(), {tokens, weights.rows()}}, workspace, precision, executor);
  return out;
}

// Runs tasks backwards on the caller, as a host's pool may, and counts its calls.
class LentExecutor final : public Executor {
 public:
  explicit LentExecutor(int width) : width_(width) {}

  int width() const override { return width_; }
  void run(int count, Task task) override {
    teams.push_back(count);
    while (count-- > 0) task(count);
  }

  std::vector<int> teams;

 private:
  int width_;
};

}  // namespace kernlet
