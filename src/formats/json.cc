#include "formats/json.h"

#include "formats/stored_tensor.h"

namespace kernlet {
namespace {

// The parser does not recurse, but copying and printing a value do.
void require_shallow(const Json& value, int depth) {
  if (!value.is_structured()) return;
  require(depth < kMaxJsonDepth, "the JSON nests more than ", kMaxJsonDepth, " deep");
  for (const Json& child : value) require_shallow(child, depth + 1);
}

}  // namespace

Json parse_json(std::span<const std::byte> text) {
  require(text.size() <= kMaxJsonBytes, text.size(), " bytes of JSON; expected at most ", kMaxJsonBytes);
  const auto* first = reinterpret_cast<const char*>(text.data());
  try {
    Json value = Json::parse(first, first + text.size());
    require(value.is_object(), "the JSON is not an object");
    require_shallow(value, 0);
    return value;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("not valid JSON in UTF-8: ", printable(message.substr(message.find(' ') + 1)));
  }
}

Json read_json(const std::filesystem::path& path) {
  return concerning(path.string(), [&] { return parse_json(map_model_file(path)->bytes()); });
}

std::vector<std::string> keys_as_written(const std::filesystem::path& path, const std::string& member) {
  const auto file = map_model_file(path);
  const size_t size = file->bytes().size();
  require(size <= kMaxOrderedJsonBytes, size, " bytes of JSON; expected at most ", kMaxOrderedJsonBytes);
  const auto* first = reinterpret_cast<const char*>(file->bytes().data());
  const auto whole = nlohmann::ordered_json::parse(first, first + size, nullptr, false);
  std::vector<std::string> keys;
  if (!whole.contains(member) || !whole[member].is_object()) return keys;
  for (const auto& entry : whole[member].items()) keys.push_back(entry.key());
  return keys;
}

std::string shown(const Json& value) {
  return printable(value.dump(-1, ' ', true, Json::error_handler_t::replace));
}

}  // namespace kernlet
