// Times every kernel of the registry, for tuning without Python. Takes any number of --shape=MxNxK, and
// Google Benchmark's flags. KERNLET_MAX_ISA and KERNLET_THREADS apply.

#include <benchmark/benchmark.h>

#include <iostream>
#include <regex>

#include "core/require.h"
#include "kernels/registry/registry.h"
#include "kernlet/cpu.h"

namespace kernlet {
namespace {

Inputs::Sizes parse_shape(const std::string& argument) {
  std::smatch sizes;
  const std::regex form(R"(--shape=([1-9]\d{0,6})x([1-9]\d{0,6})x([1-9]\d{0,6}))");
  require(std::regex_match(argument, sizes, form), "unknown argument '", argument,
          "'; expected --shape=MxNxK");
  return {std::stoll(sizes[1]), std::stoll(sizes[2]), std::stoll(sizes[3])};
}

void time_kernel(benchmark::State& state, const KernelEntry* kernel, Inputs::Sizes sizes) {
  Inputs inputs(sizes);
  const Trial trial = kernel->draw(inputs);
  trial.run(default_executor());
  for ([[maybe_unused]] const auto iteration : state) trial.run(default_executor());
  state.SetLabel(last_path());
  if (trial.operations > 0)
    state.counters["ops"] = {trial.operations, benchmark::Counter::kIsIterationInvariantRate};
}

void run(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  std::vector<Inputs::Sizes> shapes;
  for (int index = 1; index < count; ++index) shapes.push_back(parse_shape(arguments[index]));
  if (shapes.empty()) shapes = {{1, 1024, 1024}, {128, 1024, 1024}};
  for (const KernelEntry& kernel : registered_kernels()) {
    for (const Inputs::Sizes& sizes : shapes) {
      const std::string name = text_of(kernel.name, '/', sizes.m, 'x', sizes.n, 'x', sizes.k);
      benchmark::RegisterBenchmark(name.c_str(), time_kernel, &kernel, sizes)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kernlet

int main(int count, char** arguments) {
  try {
    kernlet::run(count, arguments);
  } catch (const std::exception& error) {
    std::cerr << "microbench: " << error.what() << '\n';
    return 1;
  }
}
