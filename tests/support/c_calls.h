#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "kernlet/c_api.h"
#include "support/product.h"

namespace kernlet {

inline testing::AssertionResult has_status(kernlet_status status, kernlet_status expected,
                                           const char* words = "") {
  if (status == expected && std::string_view(kernlet_last_error()).find(words) != std::string_view::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << kernlet_last_error();
}

#define EXPECT_OK(call) EXPECT_TRUE(::kernlet::has_status(call, KERNLET_OK))
#define EXPECT_C_ERROR(call, words) EXPECT_TRUE(::kernlet::has_status(call, KERNLET_ERROR, words))

// Calls a function that makes a handle, and owns that.
template <class Handle, class Make, class... Arguments>
auto made(void (*release)(Handle*), Make make, Arguments... arguments) {
  Handle* handle = nullptr;
  EXPECT_OK(make(arguments..., &handle));
  return std::unique_ptr<Handle, void (*)(Handle*)>(handle, release);
}

// Gaussian floats, as either API takes them.
class BothViews {
 public:
  BothViews(std::vector<int64_t> shape, uint64_t seed = 0)
      : shape_(std::move(shape)),
        values_(gaussian_floats(Dims(shape_).product(), seed)),
        view_{values_.data(), KERNLET_F32, static_cast<int32_t>(shape_.size()), shape_.data(), nullptr} {}
  BothViews(const BothViews&) = delete;
  BothViews& operator=(const BothViews&) = delete;

  const kernlet_view* c() const { return &view_; }
  View cpp() const { return {static_cast<float*>(view_.data), Dims(shape_)}; }
  const Floats& values() const { return values_; }

 private:
  std::vector<int64_t> shape_;
  Floats values_;
  kernlet_view view_;
};

}  // namespace kernlet
