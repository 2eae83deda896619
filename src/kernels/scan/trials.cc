#include "kernels/scan/trials.h"

#include "kernels/scan/reference.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

void run_on_cpu(const ScanOperands& operands, Executor& executor) {
  if (!operands.gate.absent()) return gated_scan(operands, executor);
  selective_scan(operands.u, operands.delta, operands.a, operands.b, operands.c, operands.d, operands.state,
                 operands.out, executor);
}

}  // namespace

Trial scan_trial(Inputs& inputs, bool is_gated, void (*run)(const ScanOperands&, Executor&)) {
  const bool is_deep = inputs.one_in(5);
  const int64_t tokens = inputs.m(inputs.one_in(4) ? 1 : inputs.between(2, is_deep ? 8 : 30)),
                channels = inputs.k(inputs.between(1, is_deep ? 60 : 300)),
                size = inputs.unless_timed(inputs.between(1, is_deep ? kMaxScanState : 20), 16);
  const Dims rows{tokens, channels}, planes{size, channels};
  const View first_state = inputs.values(planes, DType::f32);
  const ScanOperands operands{inputs.gaussian(rows),
                              is_gated ? inputs.gaussian(rows, 2, -2) : inputs.gaussian(rows, 0.03F, 0.1F),
                              inputs.gaussian(planes, 1, -5),
                              inputs.gaussian({tokens, size}),
                              inputs.gaussian({tokens, size}),
                              inputs.one_in(3) ? View{} : inputs.gaussian({channels}),
                              is_gated ? inputs.gaussian(rows) : View{},
                              inputs.output(planes),
                              inputs.output(rows)};
  return {[=](Executor& executor) {
            copy(first_state, operands.state, executor);
            run(operands, executor);
          },
          [=] {
            Numbers both = numbers_of(operands.out);
            const Numbers state = numbers_of(operands.state);
            both.insert(both.end(), state.begin(), state.end());
            return both;
          },
          [=] {
            return reference::selective_scan(
                {static_cast<size_t>(channels), numbers_of(operands.u), numbers_of(operands.delta),
                 numbers_of(operands.a), numbers_of(operands.b), numbers_of(operands.c),
                 numbers_of(operands.d), numbers_of(operands.gate), numbers_of(first_state)});
          }};
}

void list_scan_kernels(KernelList& kernels) {
  kernels.push_back(
      {"selective_scan/plain", 1e-6, [](Inputs& inputs) { return scan_trial(inputs, false, run_on_cpu); }});
  kernels.push_back(
      {"selective_scan/gated", 1e-6, [](Inputs& inputs) { return scan_trial(inputs, true, run_on_cpu); }});
}

}  // namespace kernlet
