#include "onnx/ort.h"

#include "onnx/graph.h"

namespace kernlet::onnx {

ConstView view_of(const OrtValue* tensor) {
  ONNXTensorElementDataType element{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  check(ort->GetTensorElementTypeAndShapeDataReference(tensor, &element, &sizes, &rank));
  const std::optional<DType> dtype = dtype_from_onnx(element);
  require(dtype.has_value(), "a tensor has element type ", static_cast<int>(element),
          ", which no kernel takes");
  const Dims shape(std::span(sizes, rank));
  return {ask<const void*>(ort->GetTensorData, tensor), *dtype, shape, dense_strides(shape)};
}

}  // namespace kernlet::onnx
