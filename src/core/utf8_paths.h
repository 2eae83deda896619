#pragma once

// On Windows, a path's own narrow form is in the system's code page, which lacks most characters.

#include <filesystem>
#include <string>

namespace kernlet {

inline std::string utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline std::filesystem::path path_from_utf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

}  // namespace kernlet
