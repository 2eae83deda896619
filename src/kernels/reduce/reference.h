#pragma once

#include "kernels/registry/inputs.h"

// x is [any, length, inner], and each works along its middle axis.
namespace kernlet::reference {

Numbers softmax(const Numbers& x, size_t length, size_t inner);
Numbers log_softmax(const Numbers& x, size_t length, size_t inner);

Numbers sum(const Numbers& x, size_t length, size_t inner);
Numbers mean(const Numbers& x, size_t length, size_t inner);
Numbers max(const Numbers& x, size_t length, size_t inner);
Numbers min(const Numbers& x, size_t length, size_t inner);
Numbers argmax(const Numbers& x, size_t length, size_t inner);

}  // namespace kernlet::reference
