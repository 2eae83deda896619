#pragma once

#include "kernlet/view.h"

namespace kernlet {

// Whether two views share a byte. Exact for slices of one array, such as two blocks of a matrix; for
// strides too tangled to decide quickly, true.
bool may_overlap(const ConstView& a, const ConstView& b);

}  // namespace kernlet
