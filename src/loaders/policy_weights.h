#pragma once

#include "backends/backend.h"
#include "kernlet/policy.h"
#include "loaders/checkpoint.h"

namespace kernlet {

inline std::unique_ptr<Backend> backend_for(const PolicyOptions& options, Executor& executor) {
  const DType type = options.weights.value_or(DType::f32);
  require(type == DType::f32 || type == DType::bf16 || type == DType::i8, "weights: ", name(type),
          "; expected f32, bf16 or i8");
  require(options.device == Device::cpu || type != DType::i8, "weights: int8 on cuda; expected f32 or bf16");
  return open_backend(options.device, Precision::exact, executor);
}

// What a stored tensor is to become.
inline DType type_for(const Checkpoint& checkpoint, const std::string& name, const PolicyOptions& options) {
  return options.weights.value_or(checkpoint.format(name) == Format::bf16 ? DType::bf16 : DType::f32);
}

}  // namespace kernlet
