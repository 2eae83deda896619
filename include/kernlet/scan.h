#pragma once

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

inline constexpr int kMaxScanState = 256;

/// Mamba's scan. For each token in turn, and each channel k:
///
///     state[n, k] = exp(delta[k] * a[n, k]) * state[n, k] + delta[k] * u[k] * b[n]
///     out[k] = the sum over n of c[n] * state[n, k], plus d[k] * u[k]
///
/// `u`, `delta` and `out` are [tokens, channels], and `out` may be either of the others. `a` is
/// [n, channels], and `b` and `c` are [tokens, n]. `d` is [channels], or {}.
///
/// `state` is {} for zeros, or f32 [n, channels]: it is read, and left as after the last token. However the
/// tokens are cut up, they give the same bits.
KERNLET_API void selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a,
                                const ConstView& b, const ConstView& c, const ConstView& d, const View& state,
                                const View& out, Executor& executor = default_executor());

}  // namespace kernlet
