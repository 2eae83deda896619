// A block's threads, as stacks that take turns on one of the host's.

#include <cuda_runtime.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "stand_in.h"

dim3 threadIdx, blockIdx, blockDim;

namespace kernlet::stand_in {
namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;

enum class State : uint8_t { ready, at_shuffle, at_barrier, done };

// For __builtin_setjmp. swapcontext() makes a system call, and so takes a hundred times as long.
using Place = void* [5];

struct Thread {
  Place place;
  State state;
  bool is_made;
  // A lane can be one shuffle ahead of those that have still to read its value.
  float offered[2];
  unsigned shuffles;
};

Thread threads[kMostThreads];
alignas(64) char stacks[kMostThreads][64 << 10];
Place scheduler;
void (*running)(Arguments);
const Arguments* given;

// These are called through pointers, or the compiler would keep values in registers that it sees them spare.
void (*const volatile jump)(Place) = [](Place place) { __builtin_longjmp(place, 1); };

void (*const volatile pause_thread)(State) = [](State state) {
  Thread& thread = threads[threadIdx.x];
  thread.state = state;
  if (__builtin_setjmp(thread.place) == 0) jump(scheduler);
};

void run_kernels() {
  for (;;) {
    running(*given);
    pause_thread(State::done);
  }
}

[[gnu::noinline]] void start_thread() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = stacks[threadIdx.x];
  context.uc_stack.ss_size = sizeof stacks[0];
  makecontext(&context, run_kernels, 0);
  threads[threadIdx.x].is_made = true;
  setcontext(&context);
}

void (*const volatile resume)(unsigned) = [](unsigned index) {
  threadIdx.x = index;
  if (__builtin_setjmp(scheduler) == 0) threads[index].is_made ? jump(threads[index].place) : start_thread();
};

void stop(const char* reason) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", reason);
  std::abort();
}

// Until each of its lanes is done or at a barrier.
void run_warp(unsigned first, bool is_backwards) {
  for (unsigned shuffling = kWarp; shuffling > 0;) {
    shuffling = 0;
    for (unsigned step = 0; step < kWarp; ++step) {
      const unsigned index = first + (is_backwards ? kWarp - 1 - step : step);
      if (threads[index].state != State::done) resume(index);
      shuffling += threads[index].state == State::at_shuffle;
    }
    if (shuffling % kWarp != 0) stop("a shuffle lacks some of its lanes");
  }
}

void run_block(bool is_backwards) {
  for (unsigned index = 0; index < blockDim.x; ++index)
    threads[index].state = State::ready, threads[index].shuffles = 0;
  for (unsigned waiting = blockDim.x; waiting > 0;) {
    for (unsigned first = 0; first < blockDim.x; first += kWarp)
      run_warp(is_backwards ? blockDim.x - kWarp - first : first, is_backwards);
    waiting = 0;
    for (unsigned index = 0; index < blockDim.x; ++index)
      waiting += threads[index].state == State::at_barrier;
    if (waiting % blockDim.x != 0) stop("a barrier lacks some of its threads");
  }
}

}  // namespace

void run_grid(const void* kernel, unsigned blocks, unsigned thread_count, const Arguments& arguments) {
  static std::mutex one_grid;
  static bool is_backwards = false;
  const std::scoped_lock lock(one_grid);
  if (thread_count == 0 || thread_count % kWarp != 0 || thread_count > kMostThreads)
    stop("a block is not 1 to 32 whole warps");
  running = reinterpret_cast<void (*)(Arguments)>(const_cast<void*>(kernel));
  given = &arguments;
  blockDim.x = thread_count;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block(is_backwards = !is_backwards);
}

}  // namespace kernlet::stand_in

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { kernlet::stand_in::pause_thread(kernlet::stand_in::State::at_barrier); }

float __shfl_sync(unsigned mask, float value, int lane, int width) {
  using namespace kernlet::stand_in;
  if (mask != ~0U) stop("a shuffle is not of the whole warp");
  const unsigned own = threadIdx.x, turn = threads[own].shuffles++ % 2;
  threads[own].offered[turn] = value;
  pause_thread(State::at_shuffle);
  return threads[own / width * width + lane % width].offered[turn];
}
// NOLINTEND(bugprone-reserved-identifier)
