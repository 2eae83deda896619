#pragma once

// ONNX Runtime's C API, with exceptions on this side of it and none across it.

#include <onnxruntime_c_api.h>

#include <optional>

#include "core/require.h"
#include "kernlet/view.h"

namespace kernlet::onnx {

// The first release that tells a scalar from a tensor of unknown rank, and gives a shape without allocating.
inline constexpr uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion, "the plugin needs the headers of ONNX Runtime 1.24 or later");

// Set once, when the runtime loads the library.
inline const OrtApi* ort = nullptr;

inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = ort->GetErrorMessage(status);
  ort->ReleaseStatus(status);
  throw Error(message);
}

// Calls a function of the API whose last argument takes its result.
template <class Result, class Function, class... Arguments>
Result ask(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return ort->CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return ort->CreateStatus(ORT_FAIL, error.what());
  }
}

// Throws for a tensor that no kernel could take.
ConstView view_of(const OrtValue* tensor);

}  // namespace kernlet::onnx
