#pragma once

#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

/// Which two values of a head turn together: i and i + dim / 2, or 2i and 2i + 1.
enum class RopePairing : uint8_t { halves, interleaved };

struct RopeScaling {
  enum class Kind : uint8_t { none, linear, llama3 };
  Kind kind = Kind::none;
  double factor = 1;
  // For llama3 alone.
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double original_context = 8192;
};

/// Fills in the angle per position of each of a head's pairs.
KERNLET_API void rope_frequencies(double theta, const RopeScaling& scaling, std::span<double> frequencies);

inline constexpr int64_t kMaxHeadDim = 1024;
inline constexpr double kMaxRopeFrequency = 16;

/// Rotates x, [tokens, heads, dim] with dim = 2 * frequencies.size(), whose first token is at
/// `position`. `out` may be x itself.
KERNLET_API void rope(const ConstView& x, std::span<const double> frequencies, int64_t position,
                      RopePairing pairing, const View& out, Executor& executor = default_executor());

}  // namespace kernlet
