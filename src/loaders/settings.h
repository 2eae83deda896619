#pragma once

#include <optional>
#include <set>
#include <string>

#include "formats/json.h"

namespace kernlet {

// Typed, checked access to a configuration. A null value counts as missing, and a missing value
// with no fallback is an error.
class Settings {
 public:
  // `prefix` goes in front of every key.
  explicit Settings(const Json& values, std::string prefix = {})
      : values_(values), prefix_(std::move(prefix)) {}

  // Null if it is missing.
  const Json& value(const std::string& key);
  bool has(const std::string& key) { return !value(key).is_null(); }

  int64_t integer(const std::string& key, int64_t lowest, int64_t highest,
                  std::optional<int64_t> fallback = {});
  double number(const std::string& key, std::optional<double> fallback = {});
  bool flag(const std::string& key, bool fallback);
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {});
  // Null, or a list of `length` values.
  const Json& list(const std::string& key, int64_t length);

  // For a feature that Kernlet lacks: throws unless the key is missing or has the harmless value.
  void require_unused(const std::string& key, const Json& harmless = {});
  // Throws if a key with the prefix was never asked for.
  void require_all_read() const;

  [[noreturn]] void refuse(const std::string& key, const std::string& expected);

 private:
  const Json& values_;
  std::string prefix_;
  std::set<std::string> read_;
};

}  // namespace kernlet
