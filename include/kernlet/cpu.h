#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernlet/export.h"

namespace kernlet {

/// The target that kernels run on: "portable", "avx2", "avx512" or "neon".
KERNLET_API std::string_view isa();

/// The same with its variant, such as "avx2-base" or "neon-dotprod".
KERNLET_API std::string_view isa_variant();

/// The variants that the build, the CPU, the OS and KERNLET_MAX_ISA all allow, slowest first.
KERNLET_API std::vector<std::string_view> available_isas();

/// Uses the best available variant up to `ceiling`, a target or a variant, from the next call on.
KERNLET_API void set_max_isa(std::string_view ceiling);

/// The path that this thread's last kernel call took, such as "linear/q4_0/avx2/stream".
KERNLET_API std::string last_path();

}  // namespace kernlet
