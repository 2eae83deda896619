#pragma once

#include "kernels/registry/registry.h"

namespace kernlet::cuda {

// As registered_kernels(), and against the same references. A trial has no use for its executor.
const KernelList& registered_kernels();

// Those that go through calls.h, and those that only the models reach.
void list_calls(KernelList& kernels);
void list_fusions(KernelList& kernels);

inline Numbers joined(Numbers first, const Numbers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Of x [batch, channels, ...].
Numbers expected_group_norm(const View& x, int64_t groups, const View& weight, const View& bias, double eps);

}  // namespace kernlet::cuda
