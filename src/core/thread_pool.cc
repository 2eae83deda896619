#include <algorithm>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "core/os.h"
#include "core/parallel.h"
#include "core/require.h"
#include "kernlet/executor.h"

namespace kernlet {
namespace {

// Longer than the serial gaps inside a decoded token, and short enough that 64 idle workers burn
// under 20 ms between them.
constexpr std::chrono::microseconds kSpinTime{250};

// A few microseconds of spinning, then a yield in case the thread being waited for shares this CPU.
constexpr int kSpinsPerYield = 256;

template <class Condition>
bool spin_until(const Condition& condition) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    // `yield` takes no time on a core with one thread. This waits about as long as x86's pause.
    __asm__ volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

int checked_thread_count(int count) {
  require(count >= 1 && count <= kMaxThreads, "threads: ", count, "; expected 1 to ", kMaxThreads);
  return count;
}

int default_thread_count() {
  const char* setting = std::getenv("KERNLET_THREADS");
  if (setting == nullptr || *setting == '\0') return std::clamp(os::performance_cores(), 1, kMaxThreads);
  const std::string_view text = setting;
  int count = 0;
  const bool whole =
      std::from_chars(text.data(), text.data() + text.size(), count).ptr == text.data() + text.size();
  require(whole && count >= 1 && count <= kMaxThreads, "KERNLET_THREADS: '", text,
          "'; expected a number from 1 to ", kMaxThreads);
  return count;
}

ThreadPool& default_pool() {
  // Never destroyed: another thread may still be inside a kernel when the process exits.
  static auto* const pool = new ThreadPool(default_thread_count());
  return *pool;
}

}  // namespace

// The workers of one process. Tasks are claimed, not assigned: the caller runs whatever nobody has
// started, so a worker that is asleep or descheduled delays nothing.
class Crew {
 public:
  explicit Crew(int threads) { hire(threads); }
  ~Crew() { dismiss(); }

  bool inherited() const { return generation_ != os::fork_generation(); }

  bool try_run(int count, Task task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    make_way_for_caller();
    task_ = task;
    finished_.store(0, std::memory_order_relaxed);
    // This releases both stores above, and the caller's inputs, to whoever claims a task. It is sequentially
    // consistent, as in park(): either we see the sleeper or it sees the work.
    unclaimed_.store(count - 1);
    if (sleepers_.load() > 0) wake(count - 1);

    task(0);
    int own = 0;
    for (; run_one(); ++own) {
    }
    while (!spin_until([&] { return finished_.load(std::memory_order_acquire) == count - 1 - own; })) {
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

  void resize(int threads) {
    while (busy_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    dismiss();
    hire(threads);
    busy_.store(false, std::memory_order_release);
  }

 private:
  void hire(int threads) {
    stopping_ = false;
    try {
      cpus_ = os::allowed_cpus();
      if (threads != std::ssize(cpus_)) cpus_.clear();
      for (int worker = 0; worker < threads - 1; ++worker) {
        workers_.emplace_back([this] { work(); });
        if (!cpus_.empty()) os::pin(workers_.back(), cpus_[worker]);
      }
    } catch (const std::exception&) {
      // Out of threads or of memory: those that exist claim every task, so results are the same.
    }
  }

  // The caller is not pinned, and often wakes from a read on a worker's CPU. The system would take
  // milliseconds to part them, so that worker moves to the CPU that has none.
  void make_way_for_caller() {
    const int cpu = os::current_cpu();
    if (cpus_.empty() || cpus_.back() == cpu) return;
    const auto worker = static_cast<size_t>(std::ranges::find(cpus_, cpu) - cpus_.begin());
    if (worker >= workers_.size()) return;
    std::swap(cpus_[worker], cpus_.back());
    os::pin(workers_[worker], cpus_[worker]);
  }

  void dismiss() {
    stopping_ = true;
    wake(static_cast<int>(workers_.size()));
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
  }

  void wake(int count) {
    const std::lock_guard lock(mutex_);
    for (int woken = 0; woken < count; ++woken) wakeup_.notify_one();
  }

  // A claim keeps the caller waiting, so task_ cannot change under whoever holds one. The first load may be
  // stale, even from an earlier call: only the exchange that succeeds acquires, and it reads the latest.
  bool run_one() {
    int index = unclaimed_.load(std::memory_order_relaxed);
    while (index > 0) {
      if (unclaimed_.compare_exchange_weak(index, index - 1, std::memory_order_acquire,
                                           std::memory_order_relaxed)) {
        task_(index);
        return true;
      }
    }
    return false;
  }

  bool wanted() const { return unclaimed_.load() > 0 || stopping_.load(); }

  void park() {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!wanted()) wakeup_.wait(lock);
    --sleepers_;
  }

  void work() {
    using Clock = std::chrono::steady_clock;
    while (!stopping_) {
      // Each addition carries the releases before it, so the caller's one load acquires every task's results.
      while (run_one()) finished_.fetch_add(1, std::memory_order_release);
      const auto deadline = Clock::now() + kSpinTime;
      while (!spin_until([&] { return wanted(); })) {
        if (Clock::now() < deadline) continue;
        park();
        break;
      }
    }
  }

  alignas(kCacheLinePair) std::atomic<int> unclaimed_{0};
  std::atomic<bool> stopping_{false};
  Task task_{};
  alignas(kCacheLinePair) std::atomic<int> finished_{0};
  alignas(kCacheLinePair) std::atomic<bool> busy_{false};
  std::atomic<int> sleepers_{0};
  const unsigned generation_ = os::fork_generation();
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> workers_;
  // If workers are pinned, the CPU of each, then the one left for the caller.
  std::vector<int> cpus_;
};

ThreadPool::ThreadPool(int threads) : width_(checked_thread_count(threads)), crew_(new Crew(threads)) {}

ThreadPool::~ThreadPool() {
  if (!crew_.load()->inherited()) delete crew_.load();
}

Crew& ThreadPool::crew() {
  Crew* current = crew_.load(std::memory_order_acquire);
  if (!current->inherited()) return *current;
  // After a fork the old crew has no threads, and its locks may be held for ever: abandon it.
  auto fresh = std::make_unique<Crew>(width());
  return crew_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

void ThreadPool::run(int count, Task task) {
  if (count > 1 && crew().try_run(count, task)) return;
  for (int index = 0; index < count; ++index) task(index);
}

void ThreadPool::resize(int threads) {
  crew().resize(checked_thread_count(threads));
  width_ = threads;
}

Executor& default_executor() { return default_pool(); }

int threads() { return default_pool().width(); }

void set_threads(int count) { default_pool().resize(count); }

}  // namespace kernlet
