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

// A trial whose result is `out`, in any type.
inline Trial trial_into(const View& out, std::function<void(Executor&)> run,
                        const std::function<Numbers()>& reference, double operations = 0) {
  return {std::move(run), [=] { return numbers_of(out); },
          [=] { return allowing_for_rounding(reference(), out); }, operations};
}

struct KernelEntry {
  std::string name;
  // On the relative L2 error against the reference. Zero means exact.
  double tolerance;
  std::function<Trial(Inputs&)> draw;
  bool same_bits_on_tuned_targets = true;
};

using KernelList = std::vector<KernelEntry>;

// Lists a kernel for f32 and the half types, and again for f64.
void list_in_both_precisions(KernelList& kernels, const std::string& name, double tolerance,
                             double f64_tolerance, const std::function<Trial(Inputs&, DType)>& draw);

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
