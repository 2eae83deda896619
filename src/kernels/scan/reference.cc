#include "kernels/scan/reference.h"

#include <cmath>

namespace kernlet::reference {

Numbers selective_scan(Scan scan) {
  const size_t size = scan.a.size() / scan.channels;
  const bool is_gated = !scan.gate.empty();
  Numbers out;
  for (size_t at = 0; at < scan.u.size(); ++at) {
    const size_t token = at / scan.channels, channel = at % scan.channels;
    const double delta = is_gated ? std::log1p(std::exp(scan.delta[at])) : scan.delta[at];
    double y = scan.d.empty() ? 0 : scan.d[channel] * scan.u[at];
    for (size_t n = 0; n < size; ++n) {
      double& state = scan.state[n * scan.channels + channel];
      state = std::exp(delta * scan.a[n * scan.channels + channel]) * state +
              delta * scan.b[token * size + n] * scan.u[at];
      y += scan.c[token * size + n] * state;
    }
    out.push_back(is_gated ? y * scan.gate[at] / (1 + std::exp(-scan.gate[at])) : y);
  }
  out.insert(out.end(), scan.state.begin(), scan.state.end());
  return out;
}

}  // namespace kernlet::reference
