#include "bindings/numpy.h"

#include <algorithm>

namespace kernlet::python {
namespace {

// The start of NumPy's PyArrayObject_fields, which its ABI fixes.
struct ArrayFields {
  PyObject head;
  void* data;
  int rank;
  const Py_ssize_t* shape;
  const Py_ssize_t* strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};
constexpr int kAligned = 0x100, kWritable = 0x400;

// References that are never released, since a thread may still be in a kernel at exit.
nb::handle array_type, empty_function;
nb::handle dtypes[static_cast<int>(DType::boolean) + 1];

}  // namespace

Borrowed::Borrowed(nb::handle array, bool writable) : usable_(array.is_none()) {
  if (!array.type().is(array_type)) return;
  const auto& fields = *reinterpret_cast<const ArrayFields*>(array.ptr());
  const nb::handle* known =
      std::ranges::find(dtypes, fields.dtype, [](nb::handle each) { return each.ptr(); });
  const int needed = kAligned | (writable ? kWritable : 0);
  usable_ = known != std::end(dtypes) && (fields.flags & needed) == needed && fields.rank <= kMaxRank;
  if (!usable_) return;
  view_.data = fields.data;
  view_.dtype = static_cast<DType>(known - dtypes);
  const int size_bits = __builtin_ctzll(element_bytes(view_.dtype));
  int64_t sizes[kMaxRank], strides[kMaxRank];
  for (int axis = 0; axis < fields.rank; ++axis) {
    sizes[axis] = fields.shape[axis];
    strides[axis] = fields.strides[axis] >> size_bits;
  }
  view_.shape = Dims(std::span(sizes, fields.rank));
  view_.strides = Dims(std::span(strides, fields.rank));
}

nb::object new_array(const Dims& shape, DType dtype) {
  dense_strides(shape);
  nb::list sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) sizes.append(shape[axis]);
  return empty_function(sizes, dtypes[static_cast<int>(dtype)]);
}

void bind_numpy(nb::module_& module) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  array_type = nb::object(numpy.attr("ndarray")).release();
  empty_function = nb::object(numpy.attr("empty")).release();

  auto types = nb::enum_<DType>(module, "DType");
  for (size_t index = 0; index < std::size(dtypes); ++index)
    types.value(name(static_cast<DType>(index)).data(), static_cast<DType>(index));
  module.def("introduce_dtype", [](DType type, nb::object dtype) {
    if (!dtypes[static_cast<int>(type)].is_valid()) dtypes[static_cast<int>(type)] = dtype.release();
  });
}

}  // namespace kernlet::python
