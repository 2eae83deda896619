#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string_view>
#include <type_traits>

#include "kernlet/half.h"

namespace kernlet {

/// Every kernel takes the first three. A kernel that takes others says so. A boolean is a byte, true
/// unless it is 0.
enum class DType : uint8_t { f32, f16, bf16, f64, i8, u8, i32, i64, boolean };

KERNLET_API std::string_view name(DType dtype);
[[gnu::always_inline]] constexpr int64_t element_bytes(DType dtype) {
  // A digit for each type, from the right: inner loops ask often, and should not branch.
  return 0x184118224 >> 4 * static_cast<int>(dtype) & 0xf;
}

constexpr DType dtype_of(const float*) { return DType::f32; }
constexpr DType dtype_of(const Float16*) { return DType::f16; }
constexpr DType dtype_of(const BFloat16*) { return DType::bf16; }
constexpr DType dtype_of(const double*) { return DType::f64; }
constexpr DType dtype_of(const int8_t*) { return DType::i8; }
constexpr DType dtype_of(const uint8_t*) { return DType::u8; }
constexpr DType dtype_of(const int32_t*) { return DType::i32; }
constexpr DType dtype_of(const int64_t*) { return DType::i64; }
constexpr DType dtype_of(const bool*) { return DType::boolean; }

inline constexpr int kMaxRank = 8;

/// A shape or its strides: up to kMaxRank numbers, held without allocating.
class KERNLET_API Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t& operator[](int axis) { return values_[axis]; }
  /// The last number, or 1 at rank 0.
  int64_t last() const { return rank_ == 0 ? 1 : values_[rank_ - 1]; }
  int64_t product() const;
  bool operator==(const Dims&) const = default;

 private:
  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

KERNLET_API std::ostream& operator<<(std::ostream& stream, const Dims& dims);

/// The strides of a row-major array. Throws if a size is negative or the array passes 2^56 elements.
KERNLET_API Dims dense_strides(const Dims& shape);

/// Someone else's array. Strides count elements, and may be negative or, in an input, zero.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape;
  Dims strides;

  /// No array, for an optional argument.
  BasicView() = default;
  BasicView(Void* first, DType type, const Dims& sizes, const Dims& steps)
      : data(first), dtype(type), shape(sizes), strides(steps) {}
  template <class T>
  BasicView(T* first, const Dims& sizes, const Dims& steps)
      : BasicView(first, dtype_of(first), sizes, steps) {}
  template <class T>
  BasicView(T* first, const Dims& sizes) : BasicView(first, sizes, dense_strides(sizes)) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicView(const BasicView<Other>& view) : BasicView(view.data, view.dtype, view.shape, view.strides) {}

  int rank() const { return shape.rank(); }
  bool absent() const { return data == nullptr && rank() == 0; }
};

using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// Scratch memory lent to one call, at any alignment. Each kernel that needs some has a size query.
using Workspace = std::span<std::byte>;

}  // namespace kernlet
