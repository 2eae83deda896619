#include "capi/boundary.h"

#include <algorithm>
#include <cstdio>

#include "core/utf8_paths.h"

namespace kernlet::capi {
namespace {

static_assert(static_cast<int>(DType::boolean) == KERNLET_BOOL);

// Room for the longest path, and the list that an error may end with.
thread_local char last_error[8192];

kernlet_status report(kernlet_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

}  // namespace

kernlet_status current_status() noexcept {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    return report(KERNLET_OUT_OF_MEMORY, error.what());
  } catch (const Error& error) {
    return report(KERNLET_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return report(KERNLET_OUT_OF_MEMORY, "out of memory");
  } catch (const Cancelled&) {
    return report(KERNLET_CANCELLED, "cancelled");
  } catch (const std::exception& error) {
    return report(KERNLET_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(KERNLET_INTERNAL_ERROR, "an unknown exception");
  }
}

View view_of(const char* name, const kernlet_view* view) {
  const auto& [data, dtype, rank, shape, strides] = given(name, view);
  require(dtype >= KERNLET_F32 && dtype <= KERNLET_BOOL, name, " has dtype ", dtype,
          "; expected a kernlet_dtype");
  require(rank >= 0 && rank <= kMaxRank, name, " has rank ", rank, "; expected 0 to ", kMaxRank);
  require(shape != nullptr || rank == 0, name, " has no shape");
  const Dims sizes(std::span(shape, rank));
  const Dims dense = dense_strides(sizes);
  // A scalar with no data would pass for an argument that was left out.
  require(data != nullptr || rank > 0, name, " has no data");
  return {data, static_cast<DType>(dtype), sizes,
          strides != nullptr ? Dims(std::span(strides, rank)) : dense};
}

View optional_view(const char* name, const kernlet_view* view) {
  return view != nullptr ? view_of(name, view) : View{};
}

Workspace workspace_of(kernlet_workspace workspace) {
  return array_of("the workspace", static_cast<std::byte*>(workspace.data), workspace.bytes);
}

Executor& executor_of(kernlet_executor* executor) {
  return executor != nullptr ? *executor->value : default_executor();
}

std::filesystem::path path_of(const char* source) { return path_from_utf8(&given("source", source)); }

int place_among(const char* name, const char* text, std::initializer_list<std::string_view> names) {
  if (text == nullptr) return 0;
  const auto* found = std::find(names.begin(), names.end(), text);
  if (found == names.end())
    fail(name, " is '", text, "'; expected one of ", join(names, [](auto each) { return each; }));
  return static_cast<int>(found - names.begin());
}

std::optional<Format> format_of(const char* text) {
  return text != nullptr ? std::optional(parse_format(text)) : std::nullopt;
}

std::optional<DType> weight_type_of(const char* name, const char* text) {
  constexpr DType kTypes[] = {DType::f32, DType::bf16, DType::i8};
  return text != nullptr ? std::optional(kTypes[place_among(name, text, {"f32", "bf16", "int8"})])
                         : std::nullopt;
}

}  // namespace kernlet::capi

const char* kernlet_last_error() { return kernlet::capi::last_error; }
