// Calls every kernel of the registry on every variant that this CPU has, and prints each call's variant,
// kernel, tolerance and path: kernlet_kernel_paths CALLS

#include <iostream>

#include "core/target.h"
#include "kernels/registry/registry.h"
#include "kernlet/cpu.h"

int main(int argc, char** argv) {
  using namespace kernlet;
  if (argc != 2) return 2;
  // So that what is printed does not depend on the make of the CPU.
  bf16_dot_pays() = true;
  for (const std::string_view variant : available_isas()) {
    set_max_isa(variant);
    for (const KernelEntry& kernel : registered_kernels()) {
      for (int seed = 0; seed < std::atoi(argv[1]); ++seed) {
        Inputs inputs(seed);
        kernel.draw(inputs).run(default_executor());
        std::cout << variant << ' ' << kernel.name << ' ' << kernel.tolerance << ' ' << last_path() << '\n';
      }
    }
  }
}
