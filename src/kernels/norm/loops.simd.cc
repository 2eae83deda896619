#include "kernels/norm/loops.h"

#include "kernels/common/row_access.simd.h"
#include "simd/math.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// The sum of term(first, count) over a row, whose error does not grow with its length: runs of four
// vectors are added plainly, which hides the latency of adding the runs with Kahan's compensation.
template <class Term>
KERNLET_INLINE float sum_row(int64_t length, Term term) {
  constexpr int64_t kRun = 4 * int64_t{kLanes};
  F32 sum = splat(0.0F), lost = sum;
  for (int64_t start = 0; start < length; start += kRun) {
    F32 run = lost;
    for_each_vector(smaller(kRun, length - start), [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 values = term(start + first, count);
      run = run + (count == kLanes ? values : keep_first(count, values, 0));
    });
    const F32 next = sum + run;
    lost = run - (next - sum);
    sum = next;
  }
  return reduce_sum(sum + lost);
}

void normalize(const RowNorm& norm, Row x, Row out, int64_t length) {
  const Row weight = norm.weight, bias = norm.bias;
  const auto loop = [&](auto access) {
    const auto size = static_cast<float>(length);
    const auto value = [&](int64_t first, int count)
                           KERNLET_LAMBDA_INLINE { return access.read(x, first, count); };
    // The variance takes a pass of its own: E[x^2] - mean^2 cancels when the mean is large.
    const F32 mean = splat(norm.kind == NormKind::layer ? sum_row(length, value) / size : 0.0F);
    const float squares = sum_row(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 centred = value(first, count) - mean;
      return centred * centred;
    });
    const float scale = 1.0F / __builtin_sqrtf(squares / size + norm.eps);
    for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 scaled = (value(first, count) - mean) * scale * access.read(weight, first, count);
      access.write(out, first, count,
                   bias.data == nullptr ? scaled : scaled + access.read(bias, first, count));
    });
  };
  with_access(loop, x, out, weight, bias);
}

void softmax(Row x, Row out, int64_t length) {
  const auto loop = [&]<class Access>(Access access) {
    F32 highest = splat(-kInfinity);
    for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const F32 values = access.read(x, first, count);
      highest = max(count == kLanes ? values : keep_first(count, values, -kInfinity), highest);
    });
    highest = splat(reduce_max(highest));

    // An f32 output can hold the weights between the passes; a narrower one would round them twice.
    const auto weight = [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      return exp_of_nonpositive(access.read(x, first, count) - highest);
    };
    const float scale = 1.0F / sum_row(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
                          const F32 weights = weight(first, count);
                          if constexpr (Access::kHoldsF32) access.write(out, first, count, weights);
                          return weights;
                        });
    for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      access.write(out, first, count,
                   (Access::kHoldsF32 ? access.read(out, first, count) : weight(first, count)) * scale);
    });
  };
  with_access(loop, x, out);
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(NormLoops, normalize, softmax)

}  // namespace kernlet
