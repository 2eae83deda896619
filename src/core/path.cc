#include "core/path.h"

#include "core/require.h"
#include "kernlet/cpu.h"

namespace kernlet {
namespace {

struct Path {
  const char* kernel;
  const char* type;
  const char* target;
  const char* variant;
};

thread_local Path recorded_path{};

}  // namespace

void record_path(const char* kernel, const char* type, Target target, const char* variant) {
  recorded_path = {kernel, type, name_in_path(target), variant};
}

void record_path(const char* kernel, const char* type, const char* device, const char* variant) {
  recorded_path = {kernel, type, device, variant};
}

void forget_path() { recorded_path = {}; }

std::string last_path() {
  const Path& path = recorded_path;
  if (path.kernel == nullptr) return {};
  const std::string text = text_of(path.kernel, '/', path.type, '/', path.target);
  return path.variant == nullptr ? text : text_of(text, '/', path.variant);
}

}  // namespace kernlet
