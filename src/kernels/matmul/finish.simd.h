#pragma once

// The last step of a float product: out = alpha * sums + beta * c.

#include "kernels/matmul/loops.h"
#include "simd/register.h"

namespace kernlet::KERNLET_TARGET {

template <class Wide, class Out, class C>
void finish_as(const Finish& given) {
  constexpr int kWidth = kRegisterLanes<Wide>;
  const Finish finish = given;
  const auto alpha = native::splat(static_cast<Wide>(finish.alpha)),
             beta = native::splat(static_cast<Wide>(finish.beta));
  const int64_t c_stride = finish.c.column_stride, out_stride = finish.out.column_stride;
  // The usual cases have loops of their own, with no test inside.
  const int64_t whole = out_stride == 1 ? finish.columns - kWidth : -1;
  for (int64_t row = 0; row < finish.rows; ++row) {
    const auto* sums = reinterpret_cast<const Wide*>(finish.sums.data) + row * finish.sums.row_stride;
    const auto* c = reinterpret_cast<const C*>(finish.c.from(row, 0).data);
    auto* out = reinterpret_cast<Out*>(finish.out.data) + row * finish.out.row_stride;
    int64_t column = 0;
    if (c == nullptr) {
      for (; column <= whole; column += kWidth)
        store_register(out + column, alpha * load_register(sums + column));
    } else if (c_stride == 0) {
      const auto bias = native::splat(load_register(c, 1)[0]);
      for (; column <= whole; column += kWidth)
        store_register(out + column, native::fma(beta, bias, alpha * load_register(sums + column)));
    } else if (c_stride == 1) {
      for (; column <= whole; column += kWidth) {
        store_register(out + column,
                       native::fma(beta, load_register(c + column), alpha * load_register(sums + column)));
      }
    }
    for (; column < finish.columns; column += kWidth) {
      const int64_t count = finish.columns - column;
      auto y = alpha * load_register(sums + column, count);
      if (c != nullptr) y = native::fma(beta, load_strided(c + column * c_stride, c_stride, count), y);
      store_strided(out + column * out_stride, out_stride, y, count);
    }
  }
}

// `c` and `out` each have the operands' type or the sums'. The first is written as `Out`.
template <class T, class Wide, class Out = T>
void finish_floats(const Finish& given) {
  const bool wide_c = given.c.dtype == given.sums.dtype;
  if (given.out.dtype == given.sums.dtype)
    return (wide_c ? finish_as<Wide, Wide, Wide> : finish_as<Wide, Wide, T>)(given);
  (wide_c ? finish_as<Wide, Out, Wide> : finish_as<Wide, Out, T>)(given);
}

}  // namespace kernlet::KERNLET_TARGET
