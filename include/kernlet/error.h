#pragma once

#include <stdexcept>

#include "kernlet/export.h"

namespace kernlet {

/// A bad argument or a bad file. The message names the operation, the value and what was expected.
class KERNLET_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernlet
