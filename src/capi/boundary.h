#pragma once

// What every function of the C API goes through: exceptions become statuses, and pointers are checked.

#include <filesystem>
#include <memory>
#include <optional>

#include "core/require.h"
#include "kernlet/c_api.h"
#include "kernlet/device.h"
#include "kernlet/linear.h"

struct kernlet_executor {
  std::unique_ptr<kernlet::Executor> value;
};

namespace kernlet::capi {

struct Cancelled {};

// For the exception being handled. It keeps the message for kernlet_last_error(), without allocating.
kernlet_status current_status() noexcept;

template <class Body>
kernlet_status guarded(const Body& body) noexcept {
  try {
    body();
    return KERNLET_OK;
  } catch (...) {
    return current_status();
  }
}

template <class T>
T& given(const char* name, T* pointer) {
  if (pointer == nullptr) fail(name, " is NULL");
  return *pointer;
}

template <class Options>
Options or_defaults(const Options* options) {
  return options != nullptr ? *options : Options{};
}

template <class T>
std::optional<T> if_given(const T* pointer) {
  return pointer != nullptr ? std::optional(*pointer) : std::nullopt;
}

template <class T>
std::optional<T> unless_zero(T value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

// `make` gives what a handle holds.
template <class Handle, class Make>
kernlet_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    given("the handle's address", handle) = nullptr;
    *handle = new Handle{make()};
  });
}

template <class T>
std::span<T> array_of(const char* name, T* first, int64_t count) {
  require(count >= 0, name, " has a count of ", count, "; expected 0 or more");
  require(first != nullptr || count == 0, name, " is NULL");
  return {first, static_cast<size_t>(count)};
}

View view_of(const char* name, const kernlet_view* view);
View optional_view(const char* name, const kernlet_view* view);
Workspace workspace_of(kernlet_workspace workspace);
Executor& executor_of(kernlet_executor* executor);
std::filesystem::path path_of(const char* source);

// The member of an enumeration whose place among `names` the text has. NULL gives the first.
int place_among(const char* name, const char* text, std::initializer_list<std::string_view> names);

template <class Enum>
Enum choice(const char* name, const char* text, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(place_among(name, text, names));
}

inline Device device_of(const char* text) { return choice<Device>("device", text, {"cpu", "cuda"}); }
inline Precision precision_of(const char* text) {
  return choice<Precision>("precision", text, {"exact", "fast"});
}
std::optional<Format> format_of(const char* text);
// Of a convolution's or a policy's weights.
std::optional<DType> weight_type_of(const char* name, const char* text);

}  // namespace kernlet::capi
