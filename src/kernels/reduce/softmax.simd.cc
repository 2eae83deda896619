#include "kernels/common/row_passes.simd.h"
#include "kernels/reduce/loops.h"
#include "simd/exponential.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

template <class R>
KERNLET_INLINE Vector<R> log_of(Vector<R> x) {
  KERNLET_BY_PARTS(Vector<R>, log(x.part[p]));
}

template <class Access>
KERNLET_INLINE typename Access::Values raised(typename Access::Values most, const Row& x, int64_t first,
                                              int count) {
  return max(padded<Access>(count, Access::read(x, first, count), -kInfinity), most);
}

template <class Access>
[[gnu::noinline]] NumberOf<Access> highest_of(const Row& x, int64_t length) {
  auto even = splat(NumberOf<Access>{-kInfinity}), odd = even;
  alternate<Access::kCount>(0, length, even, odd,
                            [&](auto& most, int64_t first, int count)
                                KERNLET_LAMBDA_INLINE { most = raised<Access>(most, x, first, count); });
  return reduce_max(max(even, odd));
}

// The sum of a row's weights. visit(weights, first, count) sees each vector of them.
template <class Access, class Visit>
KERNLET_INLINE double total_weight(const Row& x, int64_t length, typename Access::Values highest,
                                   Visit visit) {
  double total[1] = {};
  sum_row<Access>(length, total, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
    const auto weights = exp_of_nonpositive(Access::read(x, first, count) - highest);
    visit(weights, first, count);
    sums[0] = sums[0] + padded<Access>(count, weights, 0);
  });
  return total[0];
}

// A row's exponentials are bound by arithmetic, and its other two passes by memory. So one loop also finds
// the next row's maximum and writes the last row's result.
template <class Access>
[[gnu::noinline]] void softmax_held_rows(const Matrix& source, const Matrix& target, int64_t rows,
                                         int64_t length) {
  using Number = NumberOf<Access>;
  using Values = typename Access::Values;
  alignas(64) Number held[kHeldBytes / sizeof(Number)];
  Values highest = splat(highest_of<Access>(source.row(0), length)), scale{};
  Row out{};
  for (int64_t row = 0; row < rows; ++row) {
    const Row next = source.row(smaller(row + 1, rows - 1));
    Values most = splat(Number{-kInfinity});
    const double total =
        total_weight<Access>(source.row(row), length, highest,
                             [&](Values weights, int64_t first, int count) KERNLET_LAMBDA_INLINE {
                               Access::fetch(next, first + kFetchedAhead);
                               most = raised<Access>(most, next, first, count);
                               Access::fetch(out, first + kFetchedAhead);
                               if (row > 0) Access::write(out, first, count, load(held + first) * scale);
                               store(held + first, weights);
                             });
    highest = splat(reduce_max(most));
    scale = splat(static_cast<Number>(1 / total));
    out = target.row(row);
  }
  for_each_vector<Access::kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    Access::write(out, first, count, load(held + first) * scale);
  });
}

// With 16 registers that loop spills. Here the exponentials only fetch what the short passes will touch.
template <class Access>
[[gnu::noinline]] void softmax_fetched_rows(const Matrix& source, const Matrix& target, int64_t rows,
                                            int64_t length) {
  using Number = NumberOf<Access>;
  using Values = typename Access::Values;
  alignas(64) Number held[kHeldBytes / sizeof(Number)];
  for (int64_t row = 0; row < rows; ++row) {
    const Row x = source.row(row), next = source.row(smaller(row + 1, rows - 1)), out = target.row(row);
    const Values highest = splat(highest_of<Access>(x, length));
    for_each_vector<Access::kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      Access::fetch(next, first);
      Access::fetch(out, first);
      store(held + first, exp_of_nonpositive(Access::read(x, first, count) - highest));
    });
    double total[1] = {};
    sum_row<Access>(length, total, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
      sums[0] = sums[0] + padded<Access>(count, load(held + first), 0);
    });
    const Values scale = splat(static_cast<Number>(1 / total[0]));
    for_each_vector<Access::kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      Access::write(out, first, count, load(held + first) * scale);
    });
  }
}

// Weights are computed twice, unless `out` can hold them.
template <class Access>
[[gnu::noinline]] void softmax_rows(bool logarithm, const Matrix& source, const Matrix& target, int64_t rows,
                                    int64_t length) {
  using Number = NumberOf<Access>;
  using Values = typename Access::Values;
  const bool out_holds = !logarithm && std::is_same_v<Access, TypedAccess<Number>>;
  for (int64_t row = 0; row < rows; ++row) {
    const Row x = source.row(row), out = target.row(row);
    const Values highest = splat(highest_of<Access>(x, length));
    const double total = total_weight<Access>(
        x, length, highest, [&](Values weights, int64_t first, int count) KERNLET_LAMBDA_INLINE {
          if (out_holds) Access::write(out, first, count, weights);
        });
    const Values factor = splat(static_cast<Number>(logarithm ? log(native::splat(total))[0] : 1 / total));
    for_each_vector<Access::kCount>(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const Values values = Access::read(out_holds ? out : x, first, count);
      Access::write(out, first, count,
                    logarithm ? values - highest - factor
                              : (out_holds ? values : exp_of_nonpositive(values - highest)) * factor);
    });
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

template <class Body>
KERNLET_INLINE void with_plane_access(const Matrix& x, const Matrix& out, Body body) {
  with_typed_access(x.dtype, is_dense_as(x.dtype, x) && is_dense_as(x.dtype, out),
                    x.dtype == DType::f64 || out.dtype == DType::f64, body);
}

void softmax_along(bool logarithm, Matrix x, Matrix out, int64_t rows, int64_t length) {
  with_plane_access(x, out, [&]<class Access>() { softmax_rows<Access>(logarithm, x, out, rows, length); });
}

void softmax_across(bool logarithm, Matrix x, Matrix out, int64_t rows, int64_t length) {
  x = x.transposed();
  out = out.transposed();
  with_plane_access(x, out,
                    [&]<class Access>() { softmax_columns<Access>(logarithm, x, out, rows, length); });
}

void softmax_short_rows(Matrix x, Matrix out, int64_t rows, int64_t length) {
  with_plane_access(x, out, [&]<class Access>() {
    constexpr auto kLoop =
        native::kRegisters >= 32 ? softmax_held_rows<Access> : softmax_fetched_rows<Access>;
    kLoop(x, out, rows, length);
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(SoftmaxLoops, softmax_along, softmax_across, softmax_short_rows)

}  // namespace kernlet
