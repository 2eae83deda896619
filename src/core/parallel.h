#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/float_mode.h"
#include "kernlet/executor.h"

namespace kernlet {

// x86 prefetches cache lines in pairs, so fields written by different threads sit this far apart.
inline constexpr int kCacheLinePair = 128;

// Handing out a task costs about half a microsecond, so a thread must have a few to do.
inline constexpr int64_t kMinCyclesPerTask = 8192;

// How many threads a call of about `cycles` on one core should take.
inline int team_size(const Executor& executor, int64_t cycles, int64_t at_most = kMaxThreads) {
  return static_cast<int>(
      std::max<int64_t>(1, std::min<int64_t>({cycles / kMinCyclesPerTask, executor.width(), at_most})));
}

// Covers [0, count) with calls to body(begin, end, task), where task < team picks the scratch.
// Ranges start long, for the prefetcher's sake, and shrink so that the team finishes together.
template <class Body>
void parallel_for(Executor& executor, int team, int64_t count, const Body& body) {
  if (count <= 0) return;
  team = static_cast<int>(std::min<int64_t>(team, count));
  if (team <= 1) {
    const DefaultFloatMode mode;
    body(int64_t{0}, count, 0);
    return;
  }
  struct alignas(kCacheLinePair) Shared {
    const Body& body;
    int64_t count;
    int64_t shares;
    mutable std::atomic<int64_t> next;
  };
  const Shared shared{body, count, 2 * int64_t{team}, 0};
  const auto pull = [](const void* context, int task) {
    const auto& work = *static_cast<const Shared*>(context);
    const DefaultFloatMode mode;
    for (int64_t begin = work.next.load(std::memory_order_relaxed); begin < work.count;) {
      const int64_t end = begin + std::max<int64_t>(1, (work.count - begin) / work.shares);
      if (!work.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      work.body(begin, end, task);
      begin = end;
    }
  };
  executor.run(team, {pull, &shared});
}

}  // namespace kernlet
