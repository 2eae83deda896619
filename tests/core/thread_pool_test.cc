#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <latch>
#include <thread>

#include "core/os.h"
#include "core/parallel.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

using namespace std::chrono_literals;

template <class Body>
void run_tasks(Executor& executor, int count, const Body& body) {
  executor.run(count,
               {[](const void* context, int index) { (*static_cast<const Body*>(context))(index); }, &body});
}

// Holds each task until all have started, which only separate threads can do.
bool all_threads_take_part(ThreadPool& pool) {
  std::atomic<int> started = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  run_tasks(pool, pool.width(), [&](int) {
    for (++started; started < pool.width() && met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
    }
  });
  return met;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(1 + round % 4);
    run_tasks(pool, static_cast<int>(runs.size()), [&](int index) { ++runs[index]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPool, WorkersWakeAfterParkingAndAfterAResize) {
  ThreadPool pool(3);
  for (const int width : {3, 5, 1, 2}) {
    pool.resize(width);
    EXPECT_TRUE(all_threads_take_part(pool));
    std::this_thread::sleep_for(20ms);
    EXPECT_TRUE(all_threads_take_part(pool));
  }
  EXPECT_REFUSED(pool.resize(0), "threads: 0; expected 1 to 1024");
}

TEST(ThreadPool, NestedCallsRunInline) {
  ThreadPool pool(3);
  std::atomic<int> inline_runs = 0;
  run_tasks(pool, 3, [&](int) {
    const auto outer = std::this_thread::get_id();
    run_tasks(pool, 3, [&](int) { inline_runs += std::this_thread::get_id() == outer ? 1 : 0; });
  });
  EXPECT_EQ(inline_runs, 9);
}

TEST(ThreadPool, ConcurrentCallersAndResizesGetRightResults) {
  ThreadPool pool(3);
  const Weights weights = random_weights(Format::q4_0, 256, 512);
  const Floats x = gaussian_floats(int64_t{16} * 512, 1), expected = product(x, weights, pool);
  std::vector<std::thread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int call = 0; call < 20; ++call) {
        if (caller == 0) pool.resize(1 + call % 4);
        EXPECT_EQ(product(x, weights, pool), expected);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ThreadPool, IdleWorkersUseNoCpuTime) {
  ThreadPool pool(8);
  ASSERT_TRUE(all_threads_take_part(pool));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(1s);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(ThreadPool, NeverPinsTheCaller) {
  const std::vector<int> allowed = os::allowed_cpus();
  ThreadPool pool(std::max(1, static_cast<int>(allowed.size())));
  EXPECT_TRUE(all_threads_take_part(pool));
  EXPECT_EQ(os::allowed_cpus(), allowed);
}

TEST(ThreadPool, APinnedWorkerLeavesTheCallersCpu) {
  const std::vector<int> allowed = os::allowed_cpus();
  if (allowed.size() < 2) GTEST_SKIP() << "needs two CPUs that threads can be pinned to";
  ThreadPool pool(static_cast<int>(allowed.size()));
  for (const int cpu : allowed) {
    std::vector<int> used(allowed.size());
    std::latch pinned(1), started(pool.width());
    std::thread caller([&] {
      pinned.wait();
      run_tasks(pool, pool.width(), [&](int index) {
        started.arrive_and_wait();
        used[index] = os::current_cpu();
      });
    });
    os::pin(caller, cpu);
    pinned.count_down();
    caller.join();
    std::ranges::sort(used);
    EXPECT_EQ(used, allowed) << "with the caller on CPU " << cpu;
  }
}

TEST(ThreadPool, SurvivesAFork) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  ThreadPool pool(3);
  const Weights weights = random_weights(Format::q8_0, 256, 512);
  const Floats x = gaussian_floats(int64_t{16} * 512, 1), expected = product(x, weights, pool);
  const pid_t child = fork();
  if (child == 0) alarm(60);
  const bool right = product(x, weights, pool) == expected && all_threads_take_part(pool);
  if (child == 0) _exit(right ? 0 : 1);
  EXPECT_TRUE(right);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Teams, SmallCallsStayOnTheCallerAndStreamsAreCapped) {
  LentExecutor executor(64);
  product(Floats(64), random_weights(Format::q8_0, 64, 64), executor);
  EXPECT_TRUE(executor.teams.empty());
  product(Floats(1024), random_weights(Format::q8_0, 2048, 1024), executor);
  EXPECT_EQ(executor.teams, std::vector{16});
}

}  // namespace
}  // namespace kernlet
