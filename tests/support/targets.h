#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "core/target.h"
#include "kernlet/cpu.h"
#include "kernlet/error.h"

namespace kernlet {

// Runs `body` on every target that this CPU has.
template <class Body>
void on_every_target_even_if_emulated(const Body& body) {
  for (const std::string_view variant : available_isas()) {
    SCOPED_TRACE(variant);
    set_max_isa(variant);
    body();
  }
}

// The same, but an emulated CPU runs only its best variant. That is slow enough, and the others have CPUs of
// their own.
template <class Body>
void on_every_target(const Body& body) {
  const char* emulated = std::getenv("KERNLET_EXPECTED_ISA");
  on_every_target_even_if_emulated([&] {
    if (emulated == nullptr || isa_variant() == available_isas().back()) body();
  });
}

// How paths name the active target, for a product with no use for the bf16 dot instruction. Other kernels
// are compiled for the base of each target alone, and their paths have isa().
inline std::string target_in_path() {
  if (isa_variant() == "avx512-bf16") return "avx512-vnni";
  return std::string(isa_variant().ends_with("-base") ? isa() : isa_variant());
}

// So that the dot instruction is tested on every CPU that has it. Lower targets test widening.
class Bf16DotForced {
 public:
  Bf16DotForced() = default;
  Bf16DotForced(const Bf16DotForced&) = delete;
  Bf16DotForced& operator=(const Bf16DotForced&) = delete;
  ~Bf16DotForced() { bf16_dot_pays() = of_this_cpu_; }

 private:
  bool of_this_cpu_ = bf16_dot_pays().exchange(true);
};

template <class Body>
testing::AssertionResult refused(const Body& body, std::string_view words) {
  try {
    body();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error '" << error.what() << "' lacks '" << words << "'";
  }
  return testing::AssertionFailure() << "no error; expected '" << words << "'";
}

}  // namespace kernlet

#define EXPECT_REFUSED(statement, words) EXPECT_TRUE(::kernlet::refused([&] { statement; }, words))
