#include <array>
#include <chrono>
#include <cstring>

#include "core/os.h"
#include "core/parallel.h"
#include "kernels/ceiling/ceilings.h"
#include "kernels/ceiling/loops.h"

namespace kernlet {
namespace {

// Units of work per second, as the median of a few passes.
template <class Unit>
double rate(Executor& executor, int64_t units, const Unit& unit) {
  std::array<double, 7> seconds{};
  for (double& pass : seconds) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(executor, executor.width(), units, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) unit(index);
    });
    pass = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return static_cast<double>(units) / seconds[seconds.size() / 2];
}

}  // namespace

Ceilings measure_ceilings(int64_t read_bytes, Executor& executor) {
  constexpr int64_t kRounds = 100'000;
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  const auto& loops = active_loops<CeilingLoops>();
  const int64_t units = 64 * int64_t{executor.width()},
                pieces = std::max<int64_t>(1, read_bytes / kPieceBytes);
  const double operations = static_cast<double>(kRounds) * loops.operations_per_round;

  const auto data = os::allocate_pages(pieces * kPieceBytes, true);
  std::memset(data.get(), 1, pieces * kPieceBytes);
  return {operations * rate(executor, units, [&](int64_t) { loops.f32_peak(kRounds); }),
          4 * operations * rate(executor, units, [&](int64_t) { loops.int8_peak(kRounds); }),
          kPieceBytes * rate(executor, pieces, [&](int64_t piece) {
            loops.read(data.get() + piece * kPieceBytes, kPieceBytes);
          })};
}

}  // namespace kernlet
