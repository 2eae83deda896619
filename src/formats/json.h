#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>

namespace kernlet {

using Json = nlohmann::json;

// The largest shard index in use has about 14 MB and 280,000 keys and values. Configurations nest four deep.
inline constexpr size_t kMaxJsonBytes = size_t{32} << 20;
inline constexpr size_t kMaxJsonItems = size_t{1} << 20;
inline constexpr int kMaxJsonDepth = 32;

// Both expect an object.
Json parse_json(std::span<const std::byte> text);
Json read_json(const std::filesystem::path& path);

// The keys of the object under `member`, in the file's order, which Json does not keep. For a file that
// read_json() accepts, of up to kMaxOrderedJsonBytes: keeping the order takes quadratic time.
inline constexpr size_t kMaxOrderedJsonBytes = size_t{256} << 10;
std::vector<std::string> keys_as_written(const std::filesystem::path& path, const std::string& member);

// A value as a message shows it.
std::string shown(const Json& value);

}  // namespace kernlet
