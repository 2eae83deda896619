#pragma once

#include <stdexcept>

namespace kernlet {

/// A bad argument or a bad file. The message names the operation, the value and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernlet
