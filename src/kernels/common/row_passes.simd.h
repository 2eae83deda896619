#pragma once

// What softmax, the reductions and the norms share: access to all four float types, and passes over a row.

#include "kernels/common/row_access.simd.h"
#include "simd/real.h"

namespace kernlet::KERNLET_TARGET {

// How many elements ahead a pass fetches what it reads or writes for the first time.
inline constexpr int64_t kFetchedAhead = 512;

// Any type and stride, out of line, as f32 or f64.
template <class Wide>
struct MixedAccess;

template <>
struct MixedAccess<float> {
  using Values = F32;
  static constexpr int kCount = kLanes;

  [[gnu::noinline]] static F32 read(const Row& row, int64_t first, int count) {
    if (row.stride == 0) return splat(AnyAccess::read({row.data, 1, row.dtype}, 0, 1).part[0][0]);
    return AnyAccess::read(row, first, count);
  }
  [[gnu::noinline]] static void write(const Row& row, int64_t first, int count, F32 values) {
    AnyAccess::write(row, first, count, values);
  }
  KERNLET_INLINE static void fetch(const Row&, int64_t) {}
};

template <>
struct MixedAccess<double> {
  using Values = F64;
  static constexpr int kCount = kLanes / 2;

  [[gnu::noinline]] static F64 read(const Row& row, int64_t first, int count) {
    if (row.dtype == DType::f64) {
      double gathered[kCount] = {};
      for (int lane = 0; lane < count; ++lane)
        gathered[lane] = static_cast<const double*>(row.data)[(first + lane) * row.stride];
      return load(gathered);
    }
    const F32 narrow = row.stride != 1           ? MixedAccess<float>::read(row, first, count)
                       : row.dtype == DType::f32 ? DenseAccess::read(row, first, count)
                       : row.dtype == DType::f16 ? TypedAccess<Float16>::read(row, first, count)
                                                 : TypedAccess<BFloat16>::read(row, first, count);
    KERNLET_BY_PARTS(F64, widen(narrow.part[p / 2]).half[p % 2]);
  }

  [[gnu::noinline]] static void write(const Row& row, int64_t first, int count, F64 values) {
    if (row.dtype == DType::f64) {
      double scattered[kCount];
      store(scattered, values);
      for (int lane = 0; lane < count; ++lane)
        static_cast<double*>(row.data)[(first + lane) * row.stride] = scattered[lane];
      return;
    }
    if (row.dtype != DType::f32) values = by_parts(values, round_to_odd);
    F32 narrowed{};
    KERNLET_UNROLL
    for (int p = 0; p < kParts; p += 2)
      narrowed.part[p / 2] = narrow({{values.part[p], values.part[(p + 1) % kParts]}});
    if (row.stride == 1 && row.dtype == DType::f32) return DenseAccess::write(row, first, count, narrowed);
    MixedAccess<float>::write(row, first, count, narrowed);
  }
  KERNLET_INLINE static void fetch(const Row&, int64_t) {}
};

// A plane's rows in turn. An absent plane's stay absent.
struct RowCursor : Row {
  KERNLET_INLINE RowCursor(const Matrix& plane, int64_t first)
      : Row{plane.from(first, 0).data, plane.column_stride, plane.dtype},
        step(plane.data == nullptr ? 0 : plane.row_bytes()) {}

  int64_t step;
};

// Through an integer, since the last step may leave the array.
KERNLET_INLINE void next_rows(auto&... cursors) {
  // NOLINTNEXTLINE(*-int-to-ptr)
  ((cursors.data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(cursors.data) + cursors.step)), ...);
}

// float or double.
template <class Access>
using NumberOf = std::conditional_t<Access::kCount == kLanes, float, double>;

// Whether a plane is absent, or has contiguous rows of a type.
KERNLET_INLINE bool is_dense_as(DType dtype, const Matrix& plane) {
  return plane.data == nullptr || (plane.dtype == dtype && plane.column_stride == 1);
}

// Calls body.operator()<Access>() with the type's own access if the rows are dense in it, else with a mixed
// one.
template <class Body>
KERNLET_INLINE auto with_typed_access(DType dtype, bool is_dense, bool in_f64, Body body) {
  if (!is_dense || in_f64 != (dtype == DType::f64))
    return in_f64 ? body.template operator()<MixedAccess<double>>()
                  : body.template operator()<MixedAccess<float>>();
  if (dtype == DType::f32) return body.template operator()<TypedAccess<float>>();
  if (dtype == DType::f16) return body.template operator()<TypedAccess<Float16>>();
  if (dtype == DType::bf16) return body.template operator()<TypedAccess<BFloat16>>();
  return body.template operator()<TypedAccess<double>>();
}

// Calls body(state, first, count) for each vector from `begin` to `end`. The two states take turns, which
// halves the chain of latencies.
template <int kCount, class State, class Body>
KERNLET_INLINE void alternate(int64_t begin, int64_t end, State& even, State& odd, Body body) {
  for (; begin + 2 * kCount <= end; begin += 2 * kCount) {
    body(even, begin, kCount);
    body(odd, begin + kCount, kCount);
  }
  if (begin + kCount <= end) {
    body(even, begin, kCount);
    begin += kCount;
  }
  if (begin < end) body(odd, begin, static_cast<int>((end - begin) & (kCount - 1)));
}

// Adds to kSums totals, whose error does not grow with the row's length: a lane adds eight terms to make a
// run, and four runs before they go on in double. add(sums, first, count) adds a vector's terms to its lanes.
template <class Access, int kSums, class Add>
KERNLET_INLINE void sum_row(int64_t length, double (&totals)[kSums], Add add) {
  using Values = typename Access::Values;
  constexpr int64_t kRun = 16 * Access::kCount;
  for (int64_t start = 0; start < length;) {
    Values runs[kSums] = {};
    for (const int64_t end = smaller(start + 4 * kRun, length); start < end; start += kRun) {
      Values even[kSums] = {}, odd[kSums] = {};
      alternate<Access::kCount>(start, smaller(start + kRun, end), even, odd, add);
      KERNLET_UNROLL
      for (int i = 0; i < kSums; ++i) runs[i] = runs[i] + (even[i] + odd[i]);
    }
    KERNLET_UNROLL
    for (int i = 0; i < kSums; ++i) totals[i] += reduce_sum(runs[i]);
  }
}

// A tail's missing lanes become `fill`.
template <class Access>
KERNLET_INLINE auto padded(int count, typename Access::Values values, NumberOf<Access> fill) {
  return count == Access::kCount ? values : keep_first(count, values, fill);
}

}  // namespace kernlet::KERNLET_TARGET
