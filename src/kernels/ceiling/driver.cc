#include <array>
#include <chrono>
#include <cstring>

#include "core/arithmetic.h"
#include "core/os.h"
#include "core/parallel.h"
#include "kernels/ceiling/ceilings.h"
#include "kernels/ceiling/loops.h"

namespace kernlet {
namespace {

// Units of work per second, as the median of a few passes.
template <class Unit>
double rate(Executor& executor, int team, int64_t units, const Unit& unit) {
  std::array<double, 5> seconds{};
  for (double& pass : seconds) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(executor, team, units, [&](int64_t begin, int64_t end, int) {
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
  double pieces_per_second = 0;
  for (const auto read : loops.reads) {
    pieces_per_second = std::max(
        pieces_per_second, rate(executor, executor.width(), pieces,
                                [&](int64_t piece) { read(data.get() + piece * kPieceBytes, kPieceBytes); }));
  }
  return {
      operations * rate(executor, executor.width(), units, [&](int64_t) { loops.f32_peak(kRounds); }),
      4 * operations * rate(executor, executor.width(), units, [&](int64_t) { loops.int8_peak(kRounds); }),
      kPieceBytes * pieces_per_second};
}

double measure_copy(int64_t bytes, Executor& executor) {
  const int team = team_size(executor, bytes / 32);
  const int64_t share = round_up(ceil_div(bytes, 2 * int64_t{team}), 64);
  // Often enough that a pass takes far longer than reading the clock.
  const int64_t repeats = ceil_div(int64_t{16} << 20, share);
  const auto data = os::allocate_pages(2 * share * team, true);
  std::memset(data.get(), 1, 2 * share * team);
  return static_cast<double>(2 * share * repeats) * rate(executor, team, team, [&](int64_t index) {
           std::byte* from = data.get() + 2 * share * index;
           for (int64_t repeat = 0; repeat < repeats; ++repeat) {
             std::memcpy(from + share, from, share);
             std::atomic_signal_fence(std::memory_order_seq_cst);
           }
         });
}

}  // namespace kernlet
