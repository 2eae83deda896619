#include "onnx/tensors.h"

namespace kernlet::onnx {

Dims inserted(const Dims& dims, int place, int64_t value) {
  int64_t values[kMaxRank + 1];
  for (int axis = 0; axis < dims.rank(); ++axis) values[axis + (axis >= place)] = dims[axis];
  values[place] = value;
  return Dims(std::span(values, dims.rank() + 1));
}

Dims erased(const Dims& dims, int place) {
  int64_t values[kMaxRank];
  for (int axis = 0; axis + 1 < dims.rank(); ++axis) values[axis] = dims[axis + (axis >= place)];
  return Dims(std::span(values, dims.rank() - 1));
}

int64_t integer_at(const ConstView& dense, int64_t index) {
  return dense.dtype == DType::i64 ? static_cast<const int64_t*>(dense.data)[index]
                                   : static_cast<const int32_t*>(dense.data)[index];
}

Dims integers_of(const char* argument, const ConstView& list) {
  if (list.absent()) return {};
  require(list.rank() <= 1 && list.shape.last() <= kMaxRank &&
              (list.dtype == DType::i64 || list.dtype == DType::i32),
          argument, " has shape ", list.shape, " and type ", name(list.dtype),
          "; expected a list of at most ", kMaxRank, " integers");
  int64_t values[kMaxRank];
  for (int64_t index = 0; index < list.shape.last(); ++index)
    values[index] = integer_at(list, index * list.strides.last());
  return Dims(std::span(values, list.shape.last()));
}

ConstView broadcast_to(const char* argument, const ConstView& view, const Dims& shape) {
  require(broadcasts(view.shape, shape), argument, " has shape ", view.shape,
          "; expected one that broadcasts to ", shape);
  return broadcast_view(view, shape);
}

std::optional<ConstView> reshaped(const ConstView& view, const Dims& shape) {
  ConstView result(view.data, view.dtype, shape, dense_strides(shape));
  require(shape.product() == view.shape.product(), "an array of shape ", view.shape,
          " cannot take the shape ", shape);
  if (shape.product() == 0 || is_dense(view)) return result;
  // From the right, each new axis is cut from a run of old ones that follow each other in memory.
  int64_t left = 1, stride = 1;
  for (int axis = shape.rank() - 1, old = view.rank() - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; left *= view.shape[old--]) {
      if (left == 1) stride = view.strides[old];
      if (view.shape[old] != 1 && view.strides[old] != left * stride) return {};
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

}  // namespace kernlet::onnx
