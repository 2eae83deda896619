#pragma once

#include <iomanip>
#include <string_view>

#include "core/os.h"
#include "core/require.h"

namespace kernlet {

// Throws if the system has less than `bytes` to give.
inline void require_memory(int64_t bytes, std::string_view subject, std::string_view remedy) {
  const int64_t available = os::available_memory().value_or(bytes);
  if (bytes <= available) return;
  throw OutOfMemory(text_of(std::fixed, std::setprecision(2), subject, " needs ",
                            static_cast<double>(bytes) / 1e9, " GB of memory, and ",
                            static_cast<double>(available) / 1e9, " GB is available; ", remedy));
}

}  // namespace kernlet
