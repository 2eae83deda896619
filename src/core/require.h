#pragma once

#include <sstream>
#include <string>

#include "kernlet/error.h"

namespace kernlet {

// An Error like any other, except to the C API, where it has a status of its own.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  // By default a stream swallows a failed allocation, and gives part of the text.
  text.exceptions(std::ios::badbit);
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(text_of(parts...));
}

// The message is put together only on failure, so a passing check allocates nothing.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

// "a, b, c", for messages that list what would have been accepted.
template <class Range, class Name>
std::string join(const Range& items, const Name& name_of) {
  constexpr size_t kLongest = 2000;
  std::string text;
  for (const auto& item : items) {
    if (text.size() > kLongest) return text + ", ...";
    text += text_of(text.empty() ? "" : ", ", name_of(item));
  }
  return text;
}

}  // namespace kernlet
