#include "formats/gguf.h"

#include <bit>
#include <cstring>
#include <iomanip>

#include "kernels/quant/format.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

// A vocabulary of 260,000 with its merges takes under 20 MB, and about 1.3 million elements.
constexpr uint64_t kMaxHeaderBytes = 1 << 27;
constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxArrayElements = 1 << 22;
constexpr int kMaxArrayDepth = 4;

// By GGML's type number; the gaps are retired types.
constexpr std::string_view kTypeNames[] = {
    "F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
    "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0"};

enum class Keys : uint8_t { model, tokenizer };

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  uint64_t position() const { return position_; }

  template <class T>
  T number(const char* field) {
    T value;
    std::memcpy(&value, take(sizeof value, field), sizeof value);
    return value;
  }

  uint64_t count(const char* field, uint64_t most) {
    const auto value = number<uint64_t>(field);
    require(value <= most, field, " is ", value, "; expected at most ", most);
    return value;
  }

  std::string_view string(const char* field, uint64_t longest) {
    const uint64_t length = count(field, longest);
    return {reinterpret_cast<const char*>(take(length, "a string")), length};
  }

  // Strings and arrays come back null unless `keep`.
  Json value(uint32_t type, bool keep, int depth = 0) {
    switch (type) {
      case 0: return number<uint8_t>("a value");
      case 1: return number<int8_t>("a value");
      case 2: return number<uint16_t>("a value");
      case 3: return number<int16_t>("a value");
      case 4: return number<uint32_t>("a value");
      case 5: return number<int32_t>("a value");
      case 6: return number<float>("a value");
      case 7: return number<uint8_t>("a value") != 0;
      case 8: {
        const std::string_view text = string("a string's length", kMaxHeaderBytes);
        return keep ? Json(text) : Json();
      }
      case 9: return array(keep, depth);
      case 10: return number<uint64_t>("a value");
      case 11: return number<int64_t>("a value");
      case 12: return number<double>("a value");
      default: fail("unknown value type ", type);
    }
  }

 private:
  const std::byte* take(uint64_t size, const char* field) {
    require(size <= bytes_.size() - position_, "the file is cut off in ", field);
    position_ += size;
    require(position_ <= kMaxHeaderBytes, "the header passes its limit of ", kMaxHeaderBytes, " bytes in ",
            field);
    return bytes_.data() + position_ - size;
  }

  Json array(bool keep, int depth) {
    require(depth < kMaxArrayDepth, "arrays nest more than ", kMaxArrayDepth, " deep");
    const auto type = number<uint32_t>("an array's type");
    const uint64_t length = count("an array's length", kMaxArrayElements);
    elements_ += length;
    require(elements_ <= kMaxArrayElements, "the arrays hold more than ", kMaxArrayElements,
            " elements in all");
    // No setting is a list of lists.
    keep = keep && depth == 0;
    Json elements = keep ? Json::array() : Json();
    if (keep)
      elements.get_ref<Json::array_t&>().reserve(std::min<uint64_t>(length, bytes_.size() - position_));
    for (uint64_t index = 0; index < length; ++index) {
      Json element = value(type, keep, depth + 1);
      if (keep) elements.push_back(std::move(element));
    }
    return elements;
  }

  std::span<const std::byte> bytes_;
  uint64_t position_ = 0;
  uint64_t elements_ = 0;
};

// Returns the number of tensors.
uint64_t read_metadata(Reader& reader, Keys wanted, Json& metadata) {
  constexpr uint32_t kMagic = 0x46554747;  // "GGUF"
  require(reader.number<uint32_t>("the magic number") == kMagic,
          "not a GGUF file: its magic number is wrong; for safetensors, give the model's folder");
  const auto version = reader.number<uint32_t>("the version");
  require(version == 0 || (version & 0xffff) != 0, "a big-endian GGUF file; expected little-endian");
  require(version == 2 || version == 3, "GGUF version ", version, "; expected 2 or 3");
  const uint64_t tensors = reader.count("the tensor count", kMaxTensors);
  metadata = Json::object();
  for (uint64_t left = reader.count("the metadata count", kMaxKeys); left > 0; --left) {
    const std::string key(reader.string("a key's length", kMaxNameBytes));
    concerning("key '" + printable(key) + "'", [&] {
      const bool keep =
          key.starts_with("tokenizer.") == (wanted == Keys::tokenizer) || key.starts_with("split.");
      const auto type = reader.number<uint32_t>("its type");
      require(key != "general.alignment" || type == 4, "value type ", type, "; expected 4, a uint32");
      Json value = reader.value(type, keep);
      require(!keep || metadata.emplace(key, std::move(value)).second, "it appears twice");
    });
  }
  return tensors;
}

StoredTensor read_tensor_info(Reader& reader) {
  const auto rank = reader.number<uint32_t>("its number of dimensions");
  require(rank >= 1 && rank <= 4, rank, " dimensions; expected 1 to 4");
  int64_t sizes[4];
  for (uint32_t axis = rank; axis-- > 0;) {
    sizes[axis] = static_cast<int64_t>(reader.count("a dimension", kMaxTensorExtent));
    require(sizes[axis] > 0, "a dimension is zero");
  }
  StoredTensor tensor;
  tensor.shape = Dims(std::span<const int64_t>(sizes, rank));
  dense_strides(tensor.shape);
  const auto type = reader.number<uint32_t>("its type");
  const bool named = type < std::size(kTypeNames) && !kTypeNames[type].empty();
  tensor.type_name = named ? std::string(kTypeNames[type]) : text_of("GGML type ", type);
  for (const Format format : weight_formats()) {
    if (is_named(format, tensor.type_name)) tensor.format = format;
  }
  return tensor;
}

GgufModel read_part(const fs::path& path) {
  const auto file = map_model_file(path);
  Reader reader(file->bytes());
  GgufModel part;
  std::map<std::string, uint64_t> offsets;
  for (uint64_t left = read_metadata(reader, Keys::model, part.metadata); left > 0; --left) {
    const std::string name(reader.string("the length of a tensor's name", kMaxNameBytes));
    concerning("tensor '" + printable(name) + "'", [&] {
      require(part.tensors.emplace(name, read_tensor_info(reader)).second, "it appears twice");
      offsets[name] = reader.number<uint64_t>("its offset");
    });
  }

  const auto alignment = part.metadata.value("general.alignment", uint64_t{32});
  require(std::has_single_bit(alignment), "general.alignment is ", alignment, "; expected a power of two");
  const uint64_t start = (reader.position() + alignment - 1) / alignment * alignment;
  const auto data = file->bytes().subspan(std::min<uint64_t>(start, file->bytes().size()));
  for (auto& entry : part.tensors) {
    concerning("tensor '" + printable(entry.first) + "'", [&] {
      StoredTensor& tensor = entry.second;
      const uint64_t offset = offsets[entry.first];
      require(offset % alignment == 0, "its offset ", offset, " is not a multiple of the alignment, ",
              alignment);
      if (!tensor.format) return;
      const uint64_t size =
          tensor.shape.product() / tensor.shape.last() * row_bytes(*tensor.format, tensor.shape.last());
      require(offset <= data.size() && size <= data.size() - offset, "the file is cut off: ", size,
              " bytes at offset ", offset, " lie past the end of its ", data.size(), " bytes of data");
      tensor.bytes = data.subspan(offset, size);
      tensor.file = file;
    });
  }
  require_disjoint(part.tensors);
  file->release(file->bytes());
  return part;
}

uint64_t split_number(const Json& metadata, const char* key, uint64_t most) {
  const Json value = metadata.value(key, Json(0));
  if (!value.is_number_integer() || value.get<uint64_t>() > most)
    fail(key, " is ", shown(value), "; expected 0 to ", most);
  return value;
}

// Every part of the model that `path` belongs to, in order.
std::vector<fs::path> parts_of(const fs::path& path, const Json& metadata) {
  const uint64_t count = split_number(metadata, "split.count", kMaxModelFiles);
  if (count <= 1) return {path};
  const auto suffix = [&](uint64_t index) {
    return text_of('-', std::setfill('0'), std::setw(5), index + 1, "-of-", std::setw(5), count, ".gguf");
  };
  const std::string name = utf8(path), own = suffix(split_number(metadata, "split.no", count - 1));
  require(name.ends_with(own), "one of ", count, " parts; its name must end in '", own,
          "' for the others to be found");
  std::vector<fs::path> paths;
  for (uint64_t index = 0; index < count; ++index)
    paths.push_back(path_from_utf8(name.substr(0, name.size() - own.size()) + suffix(index)));
  return paths;
}

}  // namespace

GgufModel read_gguf(const fs::path& path) {
  GgufModel model = concerning(utf8(path), [&] { return read_part(path); });
  const auto paths = concerning(utf8(path), [&] { return parts_of(path, model.metadata); });
  if (paths.size() == 1) return model;

  model.tensors.clear();
  for (size_t index = 0; index < paths.size(); ++index) {
    concerning(utf8(paths[index]), [&] {
      GgufModel part = read_part(paths[index]);
      require(split_number(part.metadata, "split.no", kMaxModelFiles) == index,
              "split.no does not match the file's name");
      if (index == 0) model.metadata = std::move(part.metadata);
      merge_tensors(model.tensors, std::move(part.tensors));
    });
  }
  concerning(utf8(path), [&] {
    const uint64_t expected = split_number(model.metadata, "split.tensors.count", kMaxTensors);
    require(model.tensors.size() == expected, "the parts hold ", model.tensors.size(),
            " tensors, but split.tensors.count is ", expected);
  });
  return model;
}

Json read_gguf_tokenizer(const fs::path& path) {
  const auto keys_of = [](const fs::path& part) {
    return concerning(utf8(part), [&] {
      const auto file = map_model_file(part);
      Reader reader(file->bytes());
      Json metadata;
      read_metadata(reader, Keys::tokenizer, metadata);
      return metadata;
    });
  };
  Json metadata = keys_of(path);
  const fs::path first = concerning(utf8(path), [&] { return parts_of(path, metadata).front(); });
  return first == path ? metadata : keys_of(first);
}

}  // namespace kernlet
