#pragma once

#include <atomic>

#include "kernlet/export.h"

namespace kernlet {

/// One share of a kernel call. It never throws, and never waits for another task.
struct Task {
  void (*function)(const void* context, int index);
  const void* context;

  void operator()(int index) const { function(context, index); }
};

/// Where kernels get their threads. Implement it to lend a pool of your own.
class KERNLET_API Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// How many tasks can run at once.
  virtual int width() const = 0;
  /// Calls task(0) to task(count - 1), in any order and on any threads, and returns when all are done.
  virtual void run(int count, Task task) = 0;
};

inline constexpr int kMaxThreads = 1024;

class Crew;

/// The built-in pool. The caller is one of its threads. A call made while the pool is busy, from a
/// task or from another thread, runs on its caller alone. The pool works in the child of a fork.
class KERNLET_API ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool() override;

  int width() const override { return width_.load(std::memory_order_relaxed); }
  void run(int count, Task task) override;
  /// Waits for the call in progress, so a task must not call it.
  void resize(int threads);

 private:
  Crew& crew();

  std::atomic<int> width_;
  std::atomic<Crew*> crew_;
};

/// The process's pool: KERNLET_THREADS wide, or else as wide as the physical performance cores that the
/// affinity mask and the cgroup quota allow.
KERNLET_API Executor& default_executor();
KERNLET_API int threads();
KERNLET_API void set_threads(int count);

}  // namespace kernlet
