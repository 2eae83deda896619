#pragma once

// Python arrays as views. The package has already turned every argument into a NumPy array, with
// bf16 viewed as uint16, which the buffer protocol can carry.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "core/require.h"
#include "kernlet/view.h"

namespace kernlet::python {

namespace nb = nanobind;

using Input = nb::ndarray<nb::ro, nb::device::cpu>;
using Output = nb::ndarray<nb::device::cpu>;
template <class T>
using Flat = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

template <class Array>
auto view(const Array& array) {
  using Void = std::remove_pointer_t<decltype(array.data())>;
  if (!array.is_valid()) return BasicView<Void>{};
  const auto kind = static_cast<nb::dlpack::dtype_code>(array.dtype().code);
  const bool is_bf16 = array.dtype() == nb::dtype<uint16_t>();
  require(is_bf16 || (kind == nb::dlpack::dtype_code::Float && array.dtype().bits <= 32),
          "expected an array of f32, f16 or bf16");
  const DType dtype = is_bf16 ? DType::bf16 : array.dtype().bits == 32 ? DType::f32 : DType::f16;
  return BasicView<Void>(array.data(), dtype, Dims(std::span(array.shape_ptr(), array.ndim())),
                         Dims(std::span(array.stride_ptr(), array.ndim())));
}

template <class T>
std::span<T> span(const Flat<T>& array) {
  return {array.data(), array.size()};
}

void bind_cuda(nb::module_& module);
void bind_decoder_kernels(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_models(nb::module_& module);
void bind_policies(nb::module_& module);

}  // namespace kernlet::python
