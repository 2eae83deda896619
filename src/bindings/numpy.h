#pragma once

// NumPy arrays read in place, since the buffer protocol takes longer than a small kernel call does.

#include <nanobind/nanobind.h>

#include "kernlet/view.h"

namespace kernlet::python {

namespace nb = nanobind;

// A view of an argument, which its caller keeps alive.
class Borrowed {
 public:
  // None gives an absent view.
  explicit Borrowed(nb::handle array, bool writable = false);

  // False unless it was None, or an aligned ndarray whose dtype has been introduced.
  explicit operator bool() const { return usable_; }
  const View& view() const { return view_; }

 private:
  View view_;
  bool usable_ = false;
};

nb::object new_array(const Dims& shape, DType dtype);

void bind_numpy(nb::module_& module);

}  // namespace kernlet::python
