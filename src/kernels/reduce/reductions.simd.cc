#include "kernels/common/row_passes.simd.h"
#include "kernels/reduce/loops.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

// Where lanes own rows, they fold this many terms before they go on in double.
constexpr int64_t kTermsInARun = 8;

// On numbers or registers. A NaN on either side is kept.
template <Reduction kReduction, class T>
KERNLET_INLINE T fold(T total, T term) {
  if constexpr (kReduction == Reduction::sum) return total + term;
  const T extreme = (kReduction == Reduction::max ? term > total : term < total) ? term : total;
  return term != term ? term : extreme;  // NOLINT(misc-redundant-expression)
}

template <Reduction kReduction, class R>
KERNLET_INLINE Vector<R> fold(Vector<R> total, Vector<R> term) {
  KERNLET_BY_PARTS(Vector<R>, fold<kReduction>(total.part[p], term.part[p]));
}

template <Reduction kReduction, class Access>
KERNLET_INLINE double fold_row(const Row& x, int64_t length) {
  using Values = typename Access::Values;
  if constexpr (kReduction == Reduction::sum) {
    double total[1] = {};
    sum_row<Access>(length, total, [&](auto& sums, int64_t first, int count) KERNLET_LAMBDA_INLINE {
      sums[0] = sums[0] + padded<Access>(count, Access::read(x, first, count), 0);
    });
    return total[0];
  } else {
    // Keeping NaN in the extreme would lengthen its chain. A sum is NaN whenever a term is, and seldom else.
    struct State {
      Values extreme;
      Values sum;
    };
    constexpr NumberOf<Access> kNeutral = kReduction == Reduction::max ? -kInfinity : kInfinity;
    State even{splat(kNeutral), {}}, odd = even;
    alternate<Access::kCount>(
        0, length, even, odd, [&](State& state, int64_t first, int count) KERNLET_LAMBDA_INLINE {
          const Values values = Access::read(x, first, count),
                       terms = padded<Access>(count, values, kNeutral);
          state = {kReduction == Reduction::max ? max(terms, state.extreme) : min(terms, state.extreme),
                   state.sum + values};
        });
    if (any_nan(even.sum + odd.sum)) {
      for (int64_t first = 0; first < length; first += Access::kCount) {
        if (any_nan(Access::read(x, first, static_cast<int>(smaller(Access::kCount, length - first)))))
          return kNaN;
      }
    }
    return reduce(fold<kReduction>(even.extreme, odd.extreme), [](auto a, auto b) KERNLET_LAMBDA_INLINE {
      return kReduction == Reduction::max ? native::max(a, b) : native::min(a, b);
    });
  }
}

template <Reduction kReduction, class Access>
[[gnu::noinline]] void fold_rows(const Matrix& x, int64_t rows, int64_t length, double* totals) {
  for (int64_t row = 0; row < rows; ++row)
    totals[row] = fold<kReduction>(totals[row], fold_row<kReduction, Access>(x.row(row), length));
}

// The plane is [length, rows]. `totals` has room for whole vectors.
template <Reduction kReduction, class Access>
[[gnu::noinline]] void fold_columns(const Matrix& x, int64_t rows, int64_t length, double* totals) {
  const auto add = [](double* to, native::Doubles terms) KERNLET_LAMBDA_INLINE {
    store_register(to, fold<kReduction>(load_register(to), terms));
  };
  const int64_t step = x.row_bytes();
  for (int64_t start = 0; start < length; start += kTermsInARun) {
    const int64_t terms = smaller(kTermsInARun, length - start);
    const Row top = x.row(start);
    for_each_vector<Access::kCount>(rows, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      Row from = top;
      auto run = Access::read(from, first, count);
      for (int64_t term = 1; term < terms; ++term) {
        from.data = static_cast<std::byte*>(from.data) + step;
        run = fold<kReduction>(run, Access::read(from, first, count));
      }
      KERNLET_UNROLL
      for (int p = 0; p < kParts; ++p) {
        if constexpr (Access::kCount == kLanes) {
          const Widened wide = widen(run.part[p]);
          add(totals + first + p * native::kWidth, wide.half[0]);
          add(totals + first + p * native::kWidth + native::kWidth / 2, wide.half[1]);
        } else {
          add(totals + first + p * native::kWidth / 2, run.part[p]);
        }
      }
    });
  }
}

template <bool kAcross>
void fold_plane(Reduction reduction, bool in_f64, Matrix x, int64_t rows, int64_t length, double* totals) {
  if (kAcross) x = x.transposed();
  with_typed_access(x.dtype, x.column_stride == 1, in_f64, [&]<class Access>() {
    const auto run = [&]<Reduction kReduction>() {
      if constexpr (kAcross) {
        fold_columns<kReduction, Access>(x, rows, length, totals);
      } else {
        fold_rows<kReduction, Access>(x, rows, length, totals);
      }
    };
    if (reduction == Reduction::sum) return run.template operator()<Reduction::sum>();
    if (reduction == Reduction::max) return run.template operator()<Reduction::max>();
    run.template operator()<Reduction::min>();
  });
}

// Calls found(lane) for each of the first `count` lanes where the two match.
template <class R, class Found>
KERNLET_INLINE void for_each_match(Vector<R> values, Vector<R> wanted, int count, Found found) {
  constexpr int kWidth = sizeof(R) / sizeof(Scalar<R>);
  KERNLET_UNROLL
  for (int p = 0; p < kParts; ++p) {
    const auto matches = (values.part[p] == wanted.part[p]) | is_nan(values.part[p]);
    if (!native::any(native::Ints(matches))) continue;
    for (int lane = 0; lane < smaller(kWidth, count - p * kWidth); ++lane) {
      if (matches[lane] != 0) found(p * kWidth + lane);
    }
  }
}

void find_along(Matrix x, int64_t rows, int64_t length, const double* values, int64_t* indices) {
  with_typed_access(x.dtype, x.column_stride == 1, x.dtype == DType::f64, [&]<class Access>() {
    for (int64_t row = 0; row < rows; ++row) {
      const auto wanted = splat(static_cast<NumberOf<Access>>(values[row]));
      const Row from = x.row(row);
      int64_t index = length;
      for (int64_t first = 0; first < index; first += Access::kCount) {
        const auto count = static_cast<int>(smaller(Access::kCount, length - first));
        for_each_match(Access::read(from, first, count), wanted, count,
                       [&](int lane) KERNLET_LAMBDA_INLINE { index = smaller(index, first + lane); });
      }
      indices[row] = index;
    }
  });
}

void find_across(Matrix x, int64_t rows, int64_t length, const double* values, int64_t* indices) {
  x = x.transposed();
  with_typed_access(x.dtype, x.column_stride == 1, x.dtype == DType::f64, [&]<class Access>() {
    NumberOf<Access> wanted[kMaxColumns] = {};
    for (int64_t row = 0; row < rows; ++row) wanted[row] = static_cast<NumberOf<Access>>(values[row]);
    // Backwards, so that the first match is the one that stays.
    for (int64_t place = length - 1; place >= 0; --place) {
      const Row from = x.row(place);
      for (int64_t first = 0; first < rows; first += Access::kCount) {
        const auto count = static_cast<int>(smaller(Access::kCount, rows - first));
        for_each_match(Access::read(from, first, count), load(wanted + first), count,
                       [&](int lane) KERNLET_LAMBDA_INLINE { indices[first + lane] = place; });
      }
    }
  });
}

void write_rounded(const double* values, int64_t count, Row out) {
  for_each_vector<kLanes / 2>(count, [&](int64_t first, int lanes) KERNLET_LAMBDA_INLINE {
    MixedAccess<double>::write(out, first, lanes, load(values + first, lanes));
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(ReduceLoops, fold_plane<false>, fold_plane<true>, find_along, find_across, write_rounded)

}  // namespace kernlet
