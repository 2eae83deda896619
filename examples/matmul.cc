// Packs a constant once, then multiplies by it and adds a bias to each row.

#include <iostream>
#include <vector>

#include "kernlet/kernels.h"

int main() {
  constexpr int64_t kM = 50, kN = 70, kK = 64;
  const std::vector<float> a(kM * kK, 0.5F), b(kK * kN, 1.0F), bias(kN, 3.0F);
  std::vector<float> out(kM * kN);

  const kernlet::PackedMatrix constant({b.data(), {kK, kN}});
  std::vector<std::byte> workspace(kernlet::matmul_workspace_bytes(kernlet::threads()));
  kernlet::gemm({a.data(), {kM, kK}}, constant, {bias.data(), {kN}}, 1, 1, {out.data(), {kM, kN}}, workspace);
  std::cout << out[0] << " from " << kernlet::last_path() << '\n';

  // A transposed operand is a view with its strides swapped.
  kernlet::matmul({a.data(), {kM, kK}}, {b.data(), {kK, kN}, {1, kK}}, {out.data(), {kM, kN}}, workspace);
  std::cout << out[0] << " from " << kernlet::last_path() << '\n';
}
