#pragma once

// The arguments of one kernel call. An array that can be read in place costs a few nanoseconds. Anything else
// goes back to kernlet._arguments, which converts it or names what is wrong.

#include <forward_list>
#include <vector>

#include "bindings/numpy.h"

namespace kernlet::python {

class Call {
 public:
  explicit Call(const char* operation) : operation_(operation) {}

  const char* operation() const { return operation_; }

  ConstView input(const char* name, nb::handle value);
  // None gives an absent view.
  ConstView optional_input(const char* name, nb::handle value) {
    return value.is_none() ? ConstView{} : input(name, value);
  }
  // A Python number takes the type `like`. If it has to `keep_bits` that a half type lacks, it takes f32.
  ConstView number(const char* name, nb::handle value, DType like, bool keep_bits);

  View output(const char* name, nb::handle value);
  View optional_output(const char* name, nb::handle value) {
    return value.is_none() ? View{} : output(name, value);
  }
  // The call's result: `out`, or a new array if that is None.
  View result(nb::handle out, const Dims& shape, DType dtype);
  nb::handle last_result() const { return result_; }

  int64_t whole(const char* name, nb::handle value, int bits = 64) const;
  int axis(nb::handle value) const { return static_cast<int>(whole("axis", value, 32)); }
  double real(const char* name, nb::handle value) const;

  // Runs the kernel without the GIL, and returns the result.
  template <class Kernel>
  nb::object run(const Kernel& kernel) {
    {
      const nb::gil_scoped_release released;
      kernel();
    }
    return finish();
  }

 protected:
  // A function of kernlet._arguments, and a view of the array that it returned.
  static nb::object helper(const char* name);
  ConstView converted(nb::object array) { return hold(std::move(array), false); }

 private:
  // An output that is not aligned, and the array that the kernel writes in its place.
  struct Detour {
    nb::object target;
    nb::object stand_in;
  };

  View hold(nb::object array, bool writable);
  nb::object finish();

  const char* operation_;
  nb::object result_;
  nb::object last_output_;
  std::vector<nb::object> converted_;
  std::vector<Detour> detours_;
  std::forward_list<double> numbers_;
};

inline bool is_python_number(nb::handle value) {
  return PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr());
}

// For each argument of a bound function, since any may be None.
template <class Function, size_t... kIndex>
void define(nb::module_& module, const char* name, Function function, std::index_sequence<kIndex...>) {
  module.def(name, function, (static_cast<void>(kIndex), nb::arg().none())...);
}

template <class... Arguments>
void define(nb::module_& module, const char* name, nb::object (*function)(Arguments...)) {
  define(module, name, function, std::index_sequence_for<Arguments...>());
}

}  // namespace kernlet::python
