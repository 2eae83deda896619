#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/registry/inputs.h"
#include "kernlet/executor.h"

namespace kernlet {

// One call of a tuned kernel on drawn inputs, and what its reference makes of them.
struct Trial {
  std::function<void(Executor&)> run;
  std::function<Numbers()> result;
  std::function<Numbers()> expected;
  // Multiplications and additions, where they are the measure of speed.
  double operations = 0;
};

struct KernelEntry {
  std::string name;
  // On the relative L2 error against the reference. Zero means exact.
  double tolerance;
  std::function<Trial(Inputs&)> draw;
  bool same_bits_on_tuned_targets = true;
};

using KernelList = std::vector<KernelEntry>;

const KernelList& registered_kernels();

// Infinite if either holds a NaN.
double relative_error(const Numbers& result, const Numbers& expected);

struct KernelCheck {
  std::string path;  // of the last trial
  double worst_error;
};

// Runs trials seeded 0 to `trials` - 1 on the active target.
KernelCheck check_kernel(const KernelEntry& kernel, int trials, Executor& executor);

}  // namespace kernlet
