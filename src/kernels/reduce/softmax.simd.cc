#include "kernels/common/row_passes.simd.h"
#include "kernels/reduce/loops.h"
#include "simd/exponential.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Weights wait on the stack for their sum. Those of a longer row are computed twice, unless `out` can hold
// them.
constexpr int64_t kHeldBytes = 16 << 10;

template <class R>
KERNLET_INLINE Vector<R> log_of(Vector<R> x) {
  KERNLET_BY_PARTS(Vector<R>, log(x.part[p]));
}

template <class Access>
[[gnu::noinline]] void softmax_rows(bool logarithm, const Matrix& source, const Matrix& target, int64_t rows,
                                    int64_t length) {
  using Number = NumberOf<Access>;
  using Values = typename Access::Values;
  using Wide = TypedAccess<Number>;
  constexpr int kCount = Access::kCount;
  alignas(64) Number stack[kHeldBytes / sizeof(Number)];
  const bool fits = length * int64_t{sizeof(Number)} <= kHeldBytes;
  const bool holds = !logarithm && (fits || std::is_same_v<Access, Wide>);
  const int64_t next_row = source.row_stride;

  for (int64_t row = 0; row < rows; ++row) {
    const Row x = source.row(row), out = target.row(row);
    const Row held{fits ? stack : out.data, 1, {}};
    Values even = splat(Number{-kInfinity}), odd = even;
    alternate<kCount>(0, length, even, odd,
                      [&](Values& most, int64_t first, int count) KERNLET_LAMBDA_INLINE {
                        most = max(padded<Access>(count, Access::read(x, first, count), -kInfinity), most);
                      });
    const Values highest = splat(reduce_max(max(even, odd)));

    const auto shifted = [&](int64_t first, int count)
                             KERNLET_LAMBDA_INLINE { return Access::read(x, first, count) - highest; };
    double total[1] = {};
    sum_row<Access>(length, total, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
      // This pass is bound by arithmetic, so it fetches for the two that are bound by memory.
      Access::fetch(x, next_row + first);
      Access::fetch(out, first);
      const Values weights = exp_of_nonpositive(shifted(first, count));
      if (holds) Wide::write(held, first, count, weights);
      sums[0] = sums[0] + padded<Access>(count, weights, 0);
    });

    const auto write = [&](auto result) KERNLET_LAMBDA_INLINE {
      for_each_vector<kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        Access::write(out, first, count, result(first, count));
      });
    };
    if (logarithm) {
      const Values offset = splat(static_cast<Number>(log(native::splat(total[0]))[0]));
      write([&](int64_t first, int count) KERNLET_LAMBDA_INLINE { return shifted(first, count) - offset; });
      continue;
    }
    const Values scale = splat(static_cast<Number>(1 / total[0]));
    if (holds) {
      write([&](int64_t first, int count)
                KERNLET_LAMBDA_INLINE { return Wide::read(held, first, count) * scale; });
    } else {
      write([&](int64_t first, int count)
                KERNLET_LAMBDA_INLINE { return exp_of_nonpositive(shifted(first, count)) * scale; });
    }
  }
}

// Both planes are [length, rows].
template <class Access>
[[gnu::noinline]] void softmax_columns(bool logarithm, const Matrix& x, const Matrix& out, int64_t rows,
                                       int64_t length) {
  using Number = NumberOf<Access>;
  using Values = typename Access::Values;
  constexpr int kCount = Access::kCount;
  struct Column {
    Values highest;
    Values sum;
    Values lost;  // Kahan's compensation
  };
  Column columns[kMaxColumns / kCount];
  const int64_t vectors = ceil_div(rows, kCount);
  const auto pass = [&](auto body) KERNLET_LAMBDA_INLINE {
    for (int64_t place = 0; place < length; ++place) {
      const Row from = x.row(place);
      for_each_vector<kCount>(rows, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
        body(columns[first / kCount], Access::read(from, first, count), place, first, count);
      });
    }
  };

  for (int64_t v = 0; v < vectors; ++v) columns[v] = {splat(Number{-kInfinity}), {}, {}};
  pass([](Column& column, Values values, auto...)
           KERNLET_LAMBDA_INLINE { column.highest = max(values, column.highest); });
  pass([](Column& column, Values values, auto...) KERNLET_LAMBDA_INLINE {
    const Values term = exp_of_nonpositive(values - column.highest) + column.lost, next = column.sum + term;
    column.lost = term - (next - column.sum);
    column.sum = next;
  });
  for (int64_t v = 0; v < vectors; ++v)
    columns[v].sum = logarithm ? log_of(columns[v].sum) : splat(Number{1}) / columns[v].sum;
  pass([&](Column& column, Values values, int64_t place, int64_t first, int count) KERNLET_LAMBDA_INLINE {
    const Values shifted = values - column.highest;
    Access::write(out.row(place), first, count,
                  logarithm ? shifted - column.sum : exp_of_nonpositive(shifted) * column.sum);
  });
}

template <bool kAcross>
void softmax_planes(bool logarithm, Matrix x, Matrix out, int64_t rows, int64_t length) {
  if (kAcross) {
    x = x.transposed();
    out = out.transposed();
  }
  with_typed_access(x.dtype, is_dense_as(x.dtype, x) && is_dense_as(x.dtype, out),
                    x.dtype == DType::f64 || out.dtype == DType::f64, [&]<class Access>() {
                      (kAcross ? softmax_columns<Access> : softmax_rows<Access>)(logarithm, x, out, rows,
                                                                                 length);
                    });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(SoftmaxLoops, softmax_planes<false>, softmax_planes<true>)

}  // namespace kernlet
