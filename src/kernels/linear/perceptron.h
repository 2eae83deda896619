#pragma once

#include <vector>

#include "core/arena.h"
#include "kernels/linear/loops.h"
#include "kernlet/linear.h"

namespace kernlet {

// One token through several layers, with a bias on the first and SiLU between them. The bits are those of
// linear(). A small layer takes about 2 us and empties L1, so all that can be is planned once. The plan is
// then only read, and stays in every thread's cache.
class Perceptron {
 public:
  // At least two layers. They and the arena must outlive it.
  Perceptron(std::span<const Weights* const> layers, Arena& arena);

  void run(const float* x, const float* bias, float* out, Executor& executor);

 private:
  struct Layer {
    Product product;
    Format format;
    // Where its input is prepared, or null if it reads the floats of the layer before in place.
    std::byte* prepared;
    int64_t cycles;
    int team = 1;
    decltype(LinearLoops::ForFormat::multiply) multiply = nullptr;
  };

  static void run_share(const void* context, int task);

  std::vector<Layer> layers_;
};

}  // namespace kernlet
