#pragma once

#include <array>

#include "core/target.h"
#include "kernlet/elementwise.h"

namespace kernlet {

// A comparison gives booleans, and a choice takes them first.
enum class Form : uint8_t { unary, binary, comparison, ternary, choice };
enum class Takes : uint8_t { reals, numbers };

struct FunctionInfo {
  const char* name;
  Form form;
  Takes takes;
  int cycles;
};

[[gnu::always_inline]] constexpr int arity(Form form) {
  return form == Form::unary ? 1 : form == Form::binary || form == Form::comparison ? 2 : 3;
}

inline constexpr int kFunctionCount = static_cast<int>(Function::multiply_add) + 1;

inline constexpr auto kFunctions = []() consteval {
  std::array<FunctionInfo, kFunctionCount> table{};
#define KERNLET_FUNCTION(name, form, takes, cycles) \
  table[static_cast<int>(Function::name)] = {#name, Form::form, Takes::takes, cycles};
#include "kernels/elementwise/functions.inc"
#undef KERNLET_FUNCTION
  return table;
}
();

// A few instructions, which give the same bits on every target.
[[gnu::always_inline]] constexpr bool is_light(Form form, int cycles) {
  return cycles <= 3 && arity(form) <= 2;
}

inline const FunctionInfo& info(Function function) { return kFunctions[static_cast<int>(function)]; }

// What errors call an input.
const char* input_name(size_t index, size_t count);

// A chain under the name of the public function that it stands for. With no steps, it is a cast.
void evaluate(const char* operation, std::span<const ConstView> inputs, std::span<const ChainStep> steps,
              const View& out, Executor& executor, Target target = active_target());

// A chain of one step.
void evaluate(Function function, std::span<const ConstView> inputs, const View& out, Executor& executor);

// The same for views that are known to be valid, without the checks and the plan, which take as long as a
// thousand floats do. `out` must be dense. Does nothing and returns false, unless one thread would do it from
// the caches, nothing needs a cast, and each input is floats that are laid out like `out` or are one number.
bool evaluate_plainly(Function function, std::span<const ConstView> inputs, const View& out,
                      const Executor& executor, Target target);

}  // namespace kernlet
