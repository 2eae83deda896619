#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/float_mode.h"
#include "kernlet/executor.h"

namespace kernlet {

// x86 prefetches cache lines in pairs, and Apple's are twice as long, so fields written by different threads
// sit this far apart.
inline constexpr int kCacheLinePair = 128;

// Handing out a task costs about half a microsecond, so a thread must have a few to do.
inline constexpr int64_t kMinCyclesPerTask = 8192;

// For a kernel that a task calls on its own share.
class InlineExecutor final : public Executor {
 public:
  int width() const override { return 1; }
  void run(int count, Task task) override {
    for (int index = 0; index < count; ++index) task(index);
  }
};

inline Executor& this_thread() {
  static InlineExecutor executor;
  return executor;
}

// How many threads a call of about `cycles` on one core should take.
inline int team_size(const Executor& executor, int64_t cycles, int64_t at_most = kMaxThreads) {
  return static_cast<int>(
      std::max<int64_t>(1, std::min<int64_t>({cycles / kMinCyclesPerTask, executor.width(), at_most})));
}

// The same for a call that also moves `bytes`. One core moves about 16 a cycle, and 16 cores all that a
// socket's memory can.
inline int team_size_moving(const Executor& executor, int64_t bytes, int64_t cycles = 0) {
  return team_size(executor, std::max(cycles, std::min(bytes / 16, 16 * kMinCyclesPerTask)));
}

// Covers [0, count) with calls to body(begin, end, task), where task < team picks the scratch.
// Ranges start long, for the prefetcher's sake, and shrink so that the team finishes together. The counter
// only divides the work, so it is relaxed: the executor orders the data, at the start and end of a call.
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

// As parallel_for, for data that may be in a core's own cache from the last call. Each task starts on the
// same share every time, and helps with the others' only when that is done.
template <class Body>
void parallel_shares(Executor& executor, int team, int64_t count, const Body& body) {
  constexpr int kMaxShares = 64;
  team = static_cast<int>(std::min<int64_t>(team, count));
  if (team <= 1 || team > kMaxShares) return parallel_for(executor, team, count, body);
  struct alignas(kCacheLinePair) Share {
    int64_t next;
    int64_t end;
  };
  Share shares[kMaxShares];
  for (int task = 0; task < team; ++task) shares[task] = {count * task / team, count * (task + 1) / team};
  const auto pull = [&shares, body, team](int task) {
    const DefaultFloatMode mode;
    for (int turn = 0; turn < team; ++turn) {
      Share& share = shares[(task + turn) % team];
      // Built-ins, since Apple's library lacks atomic_ref, and an array of atomics would be zeroed each call.
      for (int64_t begin = __atomic_load_n(&share.next, __ATOMIC_RELAXED); begin < share.end;) {
        const int64_t end = begin + (share.end - begin + 1) / 2;
        if (!__atomic_compare_exchange_n(&share.next, &begin, end, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
          continue;
        body(begin, end, task);
        begin = end;
      }
    }
  };
  executor.run(
      team, {[](const void* context, int task) { (*static_cast<decltype(&pull)>(context))(task); }, &pull});
}

}  // namespace kernlet
