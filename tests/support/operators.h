#pragma once

#include <cstring>
#include <functional>

#include "kernels/common/views.h"
#include "kernels/copy/loops.h"
#include "kernels/registry/registry.h"
#include "kernlet/kernels.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {

// What the last path says after its target.
inline std::string last_variant() {
  const std::string path = last_path();
  EXPECT_NE(path.find("/" + std::string(isa()) + "/"), std::string::npos) << path;
  return path.substr(path.rfind('/') + 1);
}

// A dense array of Gaussian numbers, which ends `slack` elements before a page that faults.
inline View dense(Inputs& inputs, const Dims& shape, DType dtype = DType::f32, int64_t slack = 0,
                  float mean = 0) {
  const View view(inputs.bytes((shape.product() + slack) * element_bytes(dtype)).data(), dtype, shape,
                  dense_strides(shape));
  const Numbers numbers =
      numbers_of(inputs.values(shape, dtype == DType::boolean ? dtype : DType::f32, 1, mean));
  for (int64_t i = 0; i < shape.product(); ++i) {
    auto* element = static_cast<std::byte*>(view.data) + i * element_bytes(dtype);
    *element = static_cast<std::byte>(static_cast<int>(numbers[i] * (dtype == DType::boolean ? 1 : 40)));
    set_element(element, dtype, numbers[i] * (is_real(dtype) ? 1 : 40));
  }
  return view;
}

inline double error_against(const Numbers& expected, const View& out) {
  return relative_error(numbers_of(out), allowing_for_rounding(expected, out));
}

// Sets the streaming threshold for a scope.
class StreamingFrom {
 public:
  explicit StreamingFrom(int64_t bytes) : saved_(streaming_threshold().exchange(bytes)) {}
  StreamingFrom(const StreamingFrom&) = delete;
  StreamingFrom& operator=(const StreamingFrom&) = delete;
  ~StreamingFrom() { streaming_threshold() = saved_; }

 private:
  int64_t saved_;
};

// The least size from 1 to `most` at which run(size, executor) takes a second thread.
inline int64_t threading_threshold(int64_t most, const std::function<void(int64_t, Executor&)>& run) {
  int64_t alone = 0;
  while (most - alone > 1) {
    LentExecutor executor(2);
    const int64_t size = (alone + most) / 2;
    run(size, executor);
    (executor.teams.empty() ? alone : most) = size;
  }
  return most;
}

}  // namespace kernlet
