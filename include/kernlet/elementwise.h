#pragma once

#include "kernlet/executor.h"
#include "kernlet/view.h"

// Each takes views of one shape, in any types and strides. `out` may be an input itself, but must
// not overlap one in any other way.
namespace kernlet {

enum class Activation : uint8_t { silu, gelu, gelu_tanh };

void exp(const ConstView& x, const View& out, Executor& executor = default_executor());
void log(const ConstView& x, const View& out, Executor& executor = default_executor());
void sigmoid(const ConstView& x, const View& out, Executor& executor = default_executor());
void silu(const ConstView& x, const View& out, Executor& executor = default_executor());
void gelu(const ConstView& x, const View& out, Executor& executor = default_executor());
void gelu_tanh(const ConstView& x, const View& out, Executor& executor = default_executor());

/// out = x, rounded to nearest even where out's type is narrower.
void cast(const ConstView& x, const View& out, Executor& executor = default_executor());

/// out = a + b.
void add(const ConstView& a, const ConstView& b, const View& out, Executor& executor = default_executor());

/// out = activation(gate) * up.
void gated_activation(Activation activation, const ConstView& gate, const ConstView& up, const View& out,
                      Executor& executor = default_executor());

}  // namespace kernlet
