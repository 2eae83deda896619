#include <atomic>
#include <cstdlib>
#include <new>

#include "kernels/quant/format.h"
#include "kernels/registry/registry.h"
#include "kernlet/matmul.h"
#include "kernlet/sampler.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted(size_t bytes, size_t alignment) {
  ++allocations;
  void* memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// These replace the allocator of the whole test program. Kernlet's only other source of memory is
// os::allocate_pages, whose shared_ptr comes through here too.
[[gnu::noinline]] void* operator new(size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace kernlet {
namespace {

TEST(Allocations, ThereAreNoneAfterASessionIsMade) {
  for (const bool classic : {false, true}) {
    const auto model = random_decoder(classic, weight_formats());
    const std::vector<int32_t> prompt = random_ids(*model, 270);
    ThreadPool pool(3);
    Floats logits(model->info.vocabulary);
    Sampler samplers[] = {{100, {}}, {100, {1, 10, 0.9F}}, {100, {1, {}, 0.9F}}};

    const int64_t at_first = allocations;
    DecoderState state(model, {}, pool);
    const int64_t before = allocations;
    ASSERT_GT(before, at_first) << "the counter does not count";

    state.run({prompt}, DecoderState::Output::logits, logits, {});
    for (int step = 0; step < 130; ++step) {
      const int32_t token = samplers[step % 3].sample(logits);
      state.run({{&token, 1}}, DecoderState::Output::logits, logits, {});
    }
    EXPECT_EQ(allocations, before);
  }
}

TEST(Allocations, NoRegisteredKernelMakesAny) {
  ThreadPool pool(3);
  for (const KernelEntry& kernel : registered_kernels()) {
    for (int seed = 0; seed < 3; ++seed) {
      Inputs inputs(seed);
      const Trial trial = kernel.draw(inputs);
      const int64_t before = allocations;
      trial.run(pool);
      EXPECT_EQ(allocations, before) << kernel.name;
    }
  }
}

TEST(Allocations, DenseProductsMakeNone) {
  ThreadPool pool(3);
  const Floats x(90 * 5000, 1);
  Floats y(90 * 90);
  std::vector<std::byte> workspace(matmul_workspace_bytes(pool.width()));
  const int64_t before = allocations;
  for (const int64_t side : {1, 8, 90})
    matmul({x.data(), {side, 5000}}, {x.data(), {5000, side}}, {y.data(), {side, side}}, workspace, pool);
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace kernlet
