#include "formats/json.h"

#include "formats/stored_tensor.h"

namespace kernlet {
namespace {

// A pass that builds nothing, since a few megabytes of brackets would make gigabytes of values.
class LimitCheck final : public Json::json_sax_t {
 public:
  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool string(string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool key(string_t&) override { return count(); }
  bool start_object(size_t) override { return nest(1); }
  bool end_object() override { return nest(-1); }
  bool start_array(size_t) override { return nest(1); }
  bool end_array() override { return nest(-1); }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("not valid JSON in UTF-8: ", printable(message.substr(message.find(' ') + 1)));
  }

 private:
  bool count() {
    require(++items_ <= kMaxJsonItems, "the JSON has more than ", kMaxJsonItems, " keys and values");
    return true;
  }

  bool nest(int step) {
    depth_ += step;
    require(depth_ <= kMaxJsonDepth, "the JSON nests more than ", kMaxJsonDepth, " deep");
    return step < 0 || count();
  }

  size_t items_ = 0;
  int depth_ = 0;
};

}  // namespace

Json parse_json(std::span<const std::byte> text) {
  require(text.size() <= kMaxJsonBytes, text.size(), " bytes of JSON; expected at most ", kMaxJsonBytes);
  const auto* first = reinterpret_cast<const char*>(text.data());
  LimitCheck check;
  Json::sax_parse(first, first + text.size(), &check);
  Json value = Json::parse(first, first + text.size());
  require(value.is_object(), "the JSON is not an object");
  return value;
}

Json read_json(const std::filesystem::path& path) {
  return concerning(utf8(path), [&] { return parse_json(map_model_file(path)->bytes()); });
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
