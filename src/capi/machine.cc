#include "capi/boundary.h"
#include "kernlet/cpu.h"

using namespace kernlet;
using namespace kernlet::capi;

namespace {

class LentPool final : public Executor {
 public:
  LentPool(int threads, kernlet_run function, void* pool) : width_(threads), run_(function), pool_(pool) {
    require(threads >= 1 && threads <= kMaxThreads, "width is ", threads, "; expected 1 to ", kMaxThreads);
    require(function != nullptr, "run is NULL");
  }

  int width() const override { return width_; }
  void run(int count, Task task) override { run_(pool_, count, task.function, task.context); }

 private:
  int width_;
  kernlet_run run_;
  void* pool_;
};

}  // namespace

const char* kernlet_version() { return KERNLET_VERSION; }

kernlet_status kernlet_isa(const char** isa) {
  // The names are literals, so they end in a zero.
  return guarded([&] { given("isa", isa) = kernlet::isa().data(); });
}

kernlet_status kernlet_set_max_isa(const char* ceiling) {
  return guarded([&] { set_max_isa(&given("ceiling", ceiling)); });
}

kernlet_status kernlet_last_path(const char** path) {
  thread_local std::string kept;
  return guarded([&] { given("path", path) = (kept = last_path()).c_str(); });
}

kernlet_status kernlet_threads(int* count) {
  return guarded([&] { given("count", count) = threads(); });
}

kernlet_status kernlet_set_threads(int count) {
  return guarded([&] { set_threads(count); });
}

kernlet_status kernlet_executor_new(int threads, kernlet_executor** executor) {
  return create(executor, [&] { return std::make_unique<ThreadPool>(threads); });
}

kernlet_status kernlet_executor_lend(int width, kernlet_run run, void* pool, kernlet_executor** executor) {
  return create(executor, [&] { return std::make_unique<LentPool>(width, run, pool); });
}

void kernlet_executor_free(kernlet_executor* executor) { delete executor; }
