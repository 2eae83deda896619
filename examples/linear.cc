// Quantizes a matrix once, then multiplies by it.

#include <iostream>
#include <vector>

#include "kernlet/kernels.h"

int main() {
  constexpr int64_t kRows = 128, kColumns = 64, kTokens = 3;
  const std::vector<float> matrix(kRows * kColumns, 0.5F), x(kTokens * kColumns, 1.0F);
  std::vector<float> y(kTokens * kRows);

  const kernlet::Weights weights({matrix.data(), {kRows, kColumns}}, kernlet::Format::q4_0);
  std::vector<std::byte> workspace(kernlet::linear_workspace_bytes(weights, kTokens, kernlet::threads()));
  kernlet::linear({x.data(), {kTokens, kColumns}}, weights, {}, {y.data(), {kTokens, kRows}}, workspace);

  std::cout << y[0] << " from " << kernlet::last_path() << '\n';
}
