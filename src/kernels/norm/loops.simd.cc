#include "kernels/norm/loops.h"

#include "kernels/common/row_passes.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

template <class Access, bool kAddsResidual>
KERNLET_INLINE auto read_input(const Row& x, const Row& residual, int64_t first, int count) {
  const auto values = Access::read(x, first, count);
  if constexpr (kAddsResidual) return values + Access::read(residual, first, count);
  return values;
}

// One pass gives both sums. They are taken about a guess of the mean, since E[x^2] - mean^2 cancels when
// that is large. Where the guess proves poor, the pass is made again with a better one.
template <class Access, bool kAddsResidual>
[[gnu::noinline]] void measure_rows(NormKind kind, const NormPlanes& planes, int64_t first_row, int64_t rows,
                                    Moments* moments) {
  using Number = NumberOf<Access>;
  const int64_t length = planes.length;
  const int sample = static_cast<int>(smaller(length, Access::kCount));
  const double share = 1 / static_cast<double>(length);
  const Number sample_share = 1 / static_cast<Number>(sample);
  RowCursor x(planes.x, first_row), residual(planes.residual, first_row);
  for (int64_t row = 0; row < rows; ++row, next_rows(x, residual)) {
    const auto value = [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      return read_input<Access, kAddsResidual>(x, residual, first, count);
    };
    if (kind == NormKind::rms) {
      double squares[1] = {};
      sum_row<Access>(length, squares, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
        const auto values = padded<Access>(count, value(first, count), 0);
        sums[0] = fma(values, values, sums[0]);
      });
      moments[row] = {0, squares[0]};
      continue;
    }
    Number guess = reduce_sum(padded<Access>(sample, value(0, sample), 0)) * sample_share;
    for (int attempt = 0; attempt < 2; ++attempt) {
      double totals[2] = {};
      const auto centre = splat(guess);
      sum_row<Access>(length, totals, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
        const auto offsets = padded<Access>(count, value(first, count) - centre, 0);
        sums[0] = sums[0] + offsets;
        sums[1] = fma(offsets, offsets, sums[1]);
      });
      const double miss = totals[0] * share, cancelled = totals[0] * miss, spread = totals[1] - cancelled;
      moments[row] = {guess + miss, spread < 0 ? 0 : spread};
      if (!(cancelled > spread)) break;
      guess = static_cast<Number>(guess + miss);
    }
  }
}

// Whether a parameter changes along a row.
KERNLET_INLINE bool varies(const Matrix& plane) { return plane.data != nullptr && plane.column_stride != 0; }

// With kGeneral, it takes a residual and any mix of parameters. The rest have no test in their loops.
template <class Access, class Parameters, bool kGeneral, bool kWeightVaries = false, bool kBiasVaries = false>
[[gnu::noinline]] void apply_rows(const NormPlanes& planes, int64_t first_row, int64_t rows,
                                  const Moments* moments, int64_t step) {
  using Number = NumberOf<Access>;
  const int64_t length = planes.length;
  const bool weight_varies = kGeneral ? varies(planes.weight) : kWeightVaries,
             bias_varies = kGeneral ? varies(planes.bias) : kBiasVaries;
  const auto held = [](const Row& row, bool varying, Number neutral) KERNLET_LAMBDA_INLINE {
    return splat(varying || row.data == nullptr ? neutral : Parameters::read(row, 0, 1).part[0][0]);
  };
  // The rows that come next are fetched while these are written.
  const int64_t ahead = rows * (planes.x.row_stride == 0 ? planes.length : planes.x.row_stride);
  RowCursor x(planes.x, first_row), out(planes.out, first_row), weight(planes.weight, first_row),
      bias(planes.bias, first_row), residual(planes.residual, first_row), sum(planes.sum, first_row);
  for (int64_t left = rows; left > 0;
       --left, moments += step, next_rows(x, out, weight, bias, residual, sum)) {
    // What rounding takes off the mean goes into the shift. A bias of -0 changes nothing.
    const auto rounded_mean = static_cast<Number>(moments->mean);
    const auto mean = splat(rounded_mean), scale = splat(static_cast<Number>(moments->spread));
    const double rest = moments->mean - rounded_mean;
    const auto shift = splat(static_cast<Number>(rest == 0 ? -0.0 : -rest * moments->spread));
    const auto one_weight = held(weight, weight_varies, 1), one_bias = held(bias, bias_varies, -0.0);
    for_each_vector<Access::kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      Access::fetch(x, ahead + first);
      Access::fetch(out, first + kFetchedAhead);
      auto values = Access::read(x, first, count);
      if (kGeneral && residual.data != nullptr) values = values + Access::read(residual, first, count);
      if (kGeneral && sum.data != nullptr) Access::write(sum, first, count, values);
      Access::write(out, first, count,
                    fma(fma(values - mean, scale, shift),
                        weight_varies ? Parameters::read(weight, first, count) : one_weight,
                        bias_varies ? Parameters::read(bias, first, count) : one_bias));
    });
  }
}

template <class Access>
inline constexpr bool kIsMixed = std::is_same_v<Access, MixedAccess<NumberOf<Access>>>;

using Measure = decltype(NormLoops::measure);
using Apply = decltype(NormLoops::apply);

Measure measure_for(const NormPlanes& planes) {
  const DType dtype = planes.x.dtype;
  return with_typed_access(dtype, is_dense_as(dtype, planes.x) && is_dense_as(dtype, planes.residual),
                           planes.in_f64, [&]<class Access>() -> Measure {
                             return planes.residual.data == nullptr ? measure_rows<Access, false>
                                                                    : measure_rows<Access, true>;
                           });
}

Apply apply_for(const NormPlanes& planes) {
  const DType dtype = planes.x.dtype;
  const auto parameters_are = [&](DType type) {
    const auto suits = [&](const Matrix& plane) {
      return is_dense_as(type, plane) || (plane.dtype == type && plane.column_stride == 0);
    };
    return suits(planes.weight) && suits(planes.bias);
  };
  const bool is_dense = is_dense_as(dtype, planes.x) && is_dense_as(dtype, planes.out) &&
                        is_dense_as(dtype, planes.residual) && is_dense_as(dtype, planes.sum);
  const bool weights = varies(planes.weight), biases = varies(planes.bias);
  return with_typed_access(dtype, is_dense, planes.in_f64, [&]<class Access>() -> Apply {
    using Number = NumberOf<Access>;
    if constexpr (!kIsMixed<Access>) {
      if (parameters_are(dtype)) {
        if (planes.residual.data != nullptr || planes.sum.data != nullptr || (biases && !weights))
          return apply_rows<Access, Access, true>;
        return biases    ? apply_rows<Access, Access, false, true, true>
               : weights ? apply_rows<Access, Access, false, true>
                         : apply_rows<Access, Access, false>;
      }
      if (parameters_are(sizeof(Number) == 4 ? DType::f32 : DType::f64))
        return apply_rows<Access, TypedAccess<Number>, true>;
    }
    return apply_rows<Access, MixedAccess<Number>, true>;
  });
}

// Squares that overflow f32 are taken again in f64.
KERNLET_INLINE void mend_overflow(NormKind kind, const NormPlanes& planes, int64_t row, Moments& moments) {
  if (moments.spread <= kLargest<double> || planes.in_f64) return;
  (planes.residual.data == nullptr ? measure_rows<MixedAccess<double>, false>
                                   : measure_rows<MixedAccess<double>, true>)(kind, planes, row, 1, &moments);
}

void measure(NormKind kind, const NormPlanes& planes, int64_t first, int64_t count, Moments* moments) {
  measure_for(planes)(kind, planes, first, count, moments);
  for (int64_t row = 0; row < count; ++row) mend_overflow(kind, planes, first + row, moments[row]);
}

void apply(const NormPlanes& planes, int64_t first, int64_t count, const Moments* moments, int64_t step) {
  apply_for(planes)(planes, first, count, moments, step);
}

void normalize(NormKind kind, double eps, const NormPlanes& planes, Moments* moments) {
  const Measure measure_some = measure_for(planes);
  const Apply apply_some = apply_for(planes);
  // As many rows as stay in L1 are measured before any is written, so that their latencies overlap.
  const int64_t together = larger(1, 2048 / planes.length);
  const double share = 1 / static_cast<double>(planes.length);
  for (int64_t first = 0; first < planes.rows; first += together) {
    const int64_t count = smaller(together, planes.rows - first);
    measure_some(kind, planes, first, count, moments + first);
    for (int64_t row = first; row < first + count; ++row) {
      mend_overflow(kind, planes, row, moments[row]);
      moments[row].spread = 1 / __builtin_sqrt(moments[row].spread * share + eps);
    }
    apply_some(planes, first, count, moments + first, 1);
  }
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(NormLoops, normalize, measure, apply)

}  // namespace kernlet
