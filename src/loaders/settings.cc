#include "loaders/settings.h"

#include <cmath>

#include "formats/stored_tensor.h"

namespace kernlet {

const Json& Settings::value(const std::string& key) {
  static const Json missing;
  const auto found = values_.find(*read_.insert(prefix_ + key).first);
  return found == values_.end() ? missing : *found;
}

void Settings::refuse(const std::string& key, const std::string& expected) {
  fail(prefix_, key, " is ", has(key) ? shown(value(key)) : "missing", "; expected ", expected);
}

int64_t Settings::integer(const std::string& key, int64_t lowest, int64_t highest,
                          std::optional<int64_t> fallback) {
  if (!has(key) && fallback) return *fallback;
  const Json& found = value(key);
  if (!found.is_number_integer() || found.get<double>() < static_cast<double>(lowest) ||
      found.get<double>() > static_cast<double>(highest)) {
    refuse(key, text_of("a whole number from ", lowest, " to ", highest));
  }
  return found;
}

double Settings::number(const std::string& key, std::optional<double> fallback) {
  if (!has(key) && fallback) return *fallback;
  const Json& found = value(key);
  if (!found.is_number() || !std::isfinite(found.get<float>()) || found < 0)
    refuse(key, "a number of 0 or more");
  return found;
}

bool Settings::flag(const std::string& key, bool fallback) {
  if (!has(key)) return fallback;
  if (!value(key).is_boolean()) refuse(key, "true or false");
  return value(key);
}

std::string Settings::text(const std::string& key, const std::optional<std::string>& fallback) {
  if (!has(key) && fallback) return *fallback;
  if (!value(key).is_string()) refuse(key, "a string");
  return value(key);
}

const Json& Settings::list(const std::string& key, int64_t length) {
  if (has(key) && (!value(key).is_array() || std::ssize(value(key)) != length))
    refuse(key, text_of("a list of ", length));
  return value(key);
}

void Settings::require_unused(const std::string& key, const Json& harmless) {
  if (has(key) && value(key) != harmless)
    fail("unsupported feature: ", prefix_, key, " is ", shown(value(key)));
}

void Settings::require_all_read() const {
  for (const auto& entry : values_.items()) {
    if (!entry.key().starts_with(prefix_) || read_.contains(entry.key())) continue;
    fail("unsupported feature: ", printable(entry.key()), " is ", shown(entry.value()));
  }
}

}  // namespace kernlet
