#include "kernels/registry/registry.h"

#include <cmath>
#include <limits>

#include "kernlet/cpu.h"

namespace kernlet {

#define KERNLET_FAMILY(family) void list_##family##_kernels(KernelList& kernels);
#include "kernels/registry/families.inc"
#undef KERNLET_FAMILY

void list_in_both_precisions(KernelList& kernels, const std::string& name, double tolerance,
                             double f64_tolerance, const std::function<Trial(Inputs&, DType)>& draw) {
  kernels.push_back({name, tolerance, [=](Inputs& inputs) { return draw(inputs, inputs.float_type()); }});
  kernels.push_back({name + "/f64", f64_tolerance, [=](Inputs& inputs) { return draw(inputs, DType::f64); }});
}

const KernelList& registered_kernels() {
  static const KernelList kernels = [] {
    KernelList list;
#define KERNLET_FAMILY(family) list_##family##_kernels(list);
#include "kernels/registry/families.inc"
#undef KERNLET_FAMILY
    return list;
  }();
  return kernels;
}

double relative_error(const Numbers& result, const Numbers& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (result.size() != expected.size()) return kWrong;
  double difference = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += (result[i] - expected[i]) * (result[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  if (std::isnan(difference)) return kWrong;
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

KernelCheck check_kernel(const KernelEntry& kernel, int trials, Executor& executor) {
  KernelCheck check{{}, 0};
  for (int seed = 0; seed < trials; ++seed) {
    Inputs inputs(seed);
    const Trial trial = kernel.draw(inputs);
    trial.run(executor);
    check = {last_path(), std::max(check.worst_error, relative_error(trial.result(), trial.expected()))};
  }
  return check;
}

}  // namespace kernlet
