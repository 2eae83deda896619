#include "kernels/registry/registry.h"
#include "kernels/rope/reference.h"

namespace kernlet {
namespace {

Trial rope_trial(Inputs& inputs, RopePairing pairing) {
  const int64_t dim = inputs.unless_timed(2 * inputs.between(1, 80), 128),
                position = inputs.between(0, 1'000'000);
  const double theta = inputs.one_in(2) ? 1e4 : 5e5;
  const RopeScaling scaling{static_cast<RopeScaling::Kind>(inputs.between(0, 2)), 8};
  const View x = inputs.gaussian(
      {inputs.m(inputs.between(1, 40)), inputs.k(inputs.between(1, 9) * dim, dim) / dim, dim});
  const View out = inputs.output(x.shape);
  Numbers frequencies(dim / 2);
  rope_frequencies(theta, scaling, frequencies);
  return {[=](Executor& executor) { rope(x, frequencies, position, pairing, out, executor); },
          [=] { return numbers_of(out); },
          [=] {
            return reference::rope(numbers_of(x), x.shape[1], position,
                                   reference::rope_frequencies(dim, theta, scaling), pairing);
          }};
}

}  // namespace

void list_rope_kernels(KernelList& kernels) {
  kernels.push_back(
      {"rope/halves", 1e-6, [](Inputs& inputs) { return rope_trial(inputs, RopePairing::halves); }});
  kernels.push_back({"rope/interleaved", 1e-6,
                     [](Inputs& inputs) { return rope_trial(inputs, RopePairing::interleaved); }});
}

}  // namespace kernlet
