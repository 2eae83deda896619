#pragma once

#include "kernlet/policy.h"
#include "loaders/checkpoint.h"

namespace kernlet {

inline void check_options(const PolicyOptions& options) {
  const DType type = options.weights.value_or(DType::f32);
  require(type == DType::f32 || type == DType::bf16 || type == DType::i8, "weights: ", name(type),
          "; expected f32, bf16 or i8");
}

// What a stored tensor is to become.
inline DType type_for(const Checkpoint& checkpoint, const std::string& name, const PolicyOptions& options) {
  return options.weights.value_or(checkpoint.format(name) == Format::bf16 ? DType::bf16 : DType::f32);
}

}  // namespace kernlet
