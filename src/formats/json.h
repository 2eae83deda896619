#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>

namespace kernlet {

using Json = nlohmann::json;

// The largest shard index in use is about 14 MB, and configurations nest four deep.
inline constexpr size_t kMaxJsonBytes = size_t{32} << 20;
inline constexpr int kMaxJsonDepth = 32;

// Both expect an object.
Json parse_json(std::span<const std::byte> text);
Json read_json(const std::filesystem::path& path);

// A value as a message shows it.
std::string shown(const Json& value);

}  // namespace kernlet
