#include "bindings/call.h"

#include <cstring>

#include "kernels/common/views.h"

namespace kernlet::python {

nb::object Call::helper(const char* name) { return nb::module_::import_("kernlet._arguments").attr(name); }

View Call::hold(nb::object array, bool writable) {
  const Borrowed borrowed(converted_.emplace_back(std::move(array)), writable);
  require(static_cast<bool>(borrowed), operation_, ": an array cannot be read in place");
  return borrowed.view();
}

ConstView Call::input(const char* name, nb::handle value) {
  if (const Borrowed borrowed(value); borrowed && !value.is_none()) return borrowed.view();
  return converted(helper("readable")(operation_, name, value));
}

ConstView Call::number(const char* name, nb::handle value, DType like, bool keep_bits) {
  void* stored = &numbers_.emplace_front();
  const auto store = [&](auto number) {
    std::memcpy(stored, &number, sizeof number);
    return ConstView(stored, dtype_of(&number), {}, {});
  };
  if (!is_real(like)) {
    int64_t number = 0;
    const bool fits = PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number) &&
                      (like == DType::i64 || number == static_cast<int32_t>(number));
    if (!fits)
      fail(operation_, ": ", name, " is ", PyFloat_CheckExact(value.ptr()) ? "a float" : "out of range",
           "; expected a whole number that fits ", kernlet::name(like));
    return like == DType::i64 ? store(number) : store(static_cast<int32_t>(number));
  }
  const double number = real(name, value);
  const auto narrow = static_cast<float>(number);
  if (like == DType::f64) return store(number);
  if (like == DType::f16 && (!keep_bits || to_float(to_float16(narrow)) == narrow))
    return store(to_float16(narrow));
  if (like == DType::bf16 && (!keep_bits || to_float(to_bfloat16(narrow)) == narrow))
    return store(to_bfloat16(narrow));
  return store(narrow);
}

View Call::output(const char* name, nb::handle value) {
  last_output_ = nb::borrow(value);
  if (const Borrowed borrowed(value, true); borrowed && !value.is_none()) return borrowed.view();
  const nb::object arrays = helper("writable")(operation_, name, value);
  last_output_ = arrays[0];
  const nb::object written = arrays[1];
  if (!nb::cast<bool>(last_output_.attr("flags").attr("aligned")))
    detours_.push_back({last_output_, written});
  return hold(written, true);
}

View Call::result(nb::handle out, const Dims& shape, DType dtype) {
  const View view = output("out", out.is_none() ? new_array(shape, dtype) : nb::borrow(out));
  result_ = last_output_;
  return view;
}

int64_t Call::whole(const char* name, nb::handle value, int bits) const {
  if (int32_t number = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) return number;
  return nb::cast<int64_t>(helper("whole")(operation_, name, value, bits));
}

double Call::real(const char* name, nb::handle value) const {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (int32_t number = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) return number;
  return nb::cast<double>(helper("real")(operation_, name, value));
}

nb::object Call::finish() {
  for (const Detour& detour : detours_) detour.target[nb::ellipsis()] = detour.stand_in;
  return result_.is_valid() ? result_ : nb::none();
}

}  // namespace kernlet::python
