#include "kernlet/view.h"

#include <algorithm>
#include <ostream>

#include "core/require.h"

namespace kernlet {

std::string_view name(DType dtype) {
  constexpr std::string_view kNames[] = {"f32", "f16", "bf16", "f64", "i8", "u8", "i32", "i64", "bool"};
  return kNames[static_cast<int>(dtype)];
}

Dims::Dims(std::span<const int64_t> values) : rank_(static_cast<int>(values.size())) {
  require(values.size() <= kMaxRank, "view: ", values.size(), " dimensions; expected at most ", kMaxRank);
  std::copy(values.begin(), values.end(), values_.begin());
}

int64_t Dims::product() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank_; ++axis) count *= values_[axis];
  return count;
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '[';
  for (int axis = 0; axis < dims.rank(); ++axis) stream << (axis > 0 ? ", " : "") << dims[axis];
  return stream << ']';
}

Dims dense_strides(const Dims& shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  Dims strides = shape;
  int64_t step = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    const bool overflows = __builtin_mul_overflow(step, std::max<int64_t>(shape[axis], 1), &step);
    require(shape[axis] >= 0 && !overflows && step <= kMaxElements, "view: shape ", shape,
            "; expected sizes of 0 or more, and at most 2^56 elements");
  }
  return strides;
}

}  // namespace kernlet
