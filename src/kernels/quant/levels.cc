#include "kernels/quant/levels.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "core/require.h"

namespace kernlet {
namespace {

constexpr int64_t kPiece = 4096;

void raise_to(std::atomic<int32_t>& highest, int32_t value) {
  for (int32_t seen = highest; seen < value && !highest.compare_exchange_weak(seen, value);) {
  }
}

LevelGrid grid_spanning(float below, float above) {
  const DefaultFloatMode mode;
  const float scale = above + below == 0 ? 1 : (above + below) / 255, zero = below / scale;
  return {scale, static_cast<uint8_t>(zero > 0 ? std::nearbyint(std::min(zero, 255.0F)) : 0)};
}

}  // namespace

LevelGrid quantize_to_levels(std::span<const float> x, std::span<uint8_t> levels, Executor& executor) {
  require(levels.size() == x.size(), "quantize_to_levels: ", levels.size(), " levels; expected ", x.size());
  const auto& loops = active_loops<LevelLoops>();
  record_path("quantize_to_levels", "f32", loops.target);
  const int64_t count = std::ssize(x);
  const int team = team_size_moving(executor, 4 * count);
  const auto share = [&](const auto& body) {
    parallel_shares(executor, team, ceil_div(count, kPiece), [&](int64_t begin, int64_t end, int) {
      body(begin * kPiece, smaller(end * kPiece, count) - begin * kPiece);
    });
  };
  std::atomic<int32_t> below = 0, above = 0;
  share([&](int64_t first, int64_t length) {
    const LevelLoops::Reach reach = loops.reach(x.data() + first, length);
    raise_to(below, reach.below);
    raise_to(above, reach.above);
  });
  const LevelGrid grid =
      grid_spanning(std::bit_cast<float>(below.load()), std::bit_cast<float>(above.load()));
  share([&](int64_t first, int64_t length) {
    loops.round(x.data() + first, levels.data() + first, length, grid);
  });
  return grid;
}

}  // namespace kernlet
