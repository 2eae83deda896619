#pragma once

#include <array>
#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

// Inputs broadcast together by NumPy's rules, to the shape of `out`. They have any strides, and any of the
// four float types: the work is in f64 if one of them is, else in f32. Where a function takes integers, they
// are all i32 or i64, and wrap around. `out` may be an input itself, but must not overlap one in any other
// way.
namespace kernlet {

KERNLET_API void exp(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void log(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void tanh(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void erf(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void sigmoid(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void silu(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void softplus(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void mish(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void gelu(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void gelu_tanh(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void relu(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void sqrt(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void reciprocal(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void sin(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void cos(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void floor(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void ceil(const ConstView& x, const View& out, Executor& executor = default_executor());
/// Ties go to even.
KERNLET_API void round(const ConstView& x, const View& out, Executor& executor = default_executor());

/// These two take integers too.
KERNLET_API void abs(const ConstView& x, const View& out, Executor& executor = default_executor());
KERNLET_API void neg(const ConstView& x, const View& out, Executor& executor = default_executor());

/// out = x where that is positive, else slope * x. The slope is one number, or an array as in PReLU.
KERNLET_API void leaky_relu(const ConstView& x, const ConstView& slope, const View& out,
                            Executor& executor = default_executor());

/// out = gelu(x + bias).
KERNLET_API void bias_gelu(const ConstView& x, const ConstView& bias, const View& out,
                           Executor& executor = default_executor());

enum class Activation : uint8_t { silu, gelu, gelu_tanh };

/// out = activation(gate) * up.
KERNLET_API void gated_activation(const ConstView& gate, const ConstView& up, Activation activation,
                                  const View& out, Executor& executor = default_executor());

/// Between any two types. A float is rounded to nearest even, or towards zero and into the range of an
/// integer type, where NaN becomes 0. An integer wraps around into a narrower one.
KERNLET_API void cast(const ConstView& x, const View& out, Executor& executor = default_executor());

/// All from here on take integers too. An integer quotient is rounded towards zero, and a divisor of 0
/// is an error.
KERNLET_API void add(const ConstView& a, const ConstView& b, const View& out,
                     Executor& executor = default_executor());
KERNLET_API void subtract(const ConstView& a, const ConstView& b, const View& out,
                          Executor& executor = default_executor());
KERNLET_API void multiply(const ConstView& a, const ConstView& b, const View& out,
                          Executor& executor = default_executor());
KERNLET_API void divide(const ConstView& a, const ConstView& b, const View& out,
                        Executor& executor = default_executor());
KERNLET_API void power(const ConstView& a, const ConstView& b, const View& out,
                       Executor& executor = default_executor());
/// NaN where either is.
KERNLET_API void minimum(const ConstView& a, const ConstView& b, const View& out,
                         Executor& executor = default_executor());
KERNLET_API void maximum(const ConstView& a, const ConstView& b, const View& out,
                         Executor& executor = default_executor());

/// These give booleans.
KERNLET_API void equal(const ConstView& a, const ConstView& b, const View& out,
                       Executor& executor = default_executor());
KERNLET_API void not_equal(const ConstView& a, const ConstView& b, const View& out,
                           Executor& executor = default_executor());
KERNLET_API void less(const ConstView& a, const ConstView& b, const View& out,
                      Executor& executor = default_executor());
KERNLET_API void less_equal(const ConstView& a, const ConstView& b, const View& out,
                            Executor& executor = default_executor());
KERNLET_API void greater(const ConstView& a, const ConstView& b, const View& out,
                         Executor& executor = default_executor());
KERNLET_API void greater_equal(const ConstView& a, const ConstView& b, const View& out,
                               Executor& executor = default_executor());

/// out = condition ? a : b, for a boolean condition.
KERNLET_API void where(const ConstView& condition, const ConstView& a, const ConstView& b, const View& out,
                       Executor& executor = default_executor());

/// out = minimum(maximum(x, low), high). Either bound may be {}.
KERNLET_API void clip(const ConstView& x, const ConstView& low, const ConstView& high, const View& out,
                      Executor& executor = default_executor());

/// out = x * scale + shift, for x [batch, channels, ...] and the others [batch, channels] or [channels].
KERNLET_API void film(const ConstView& x, const ConstView& scale, const ConstView& shift, const View& out,
                      Executor& executor = default_executor());

/// The functions above, as steps of a chain. New ones go at the end. multiply_add is a * b + c.
enum class Function : uint8_t {
  exp,
  log,
  tanh,
  erf,
  sigmoid,
  silu,
  softplus,
  mish,
  gelu,
  gelu_tanh,
  relu,
  abs,
  neg,
  sqrt,
  reciprocal,
  sin,
  cos,
  floor,
  ceil,
  round,
  leaky_relu,
  bias_gelu,
  add,
  subtract,
  multiply,
  divide,
  power,
  minimum,
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  where,
  clip,
  multiply_add
};

struct ChainStep {
  Function function;
  /// A chain's inputs are numbered from 0, and the results of its steps after them.
  std::array<int, 3> operands;
};

inline constexpr int kMaxChainInputs = 16;
inline constexpr int kMaxChainSteps = 32;

/// Runs the steps in one pass, on blocks that stay in the cache. `out` is the result of the last. Nothing is
/// rounded to a half type on the way.
KERNLET_API void chain(std::span<const ConstView> inputs, std::span<const ChainStep> steps, const View& out,
                       Executor& executor = default_executor());

}  // namespace kernlet
