#include "formats/safetensors.h"

#include <cstring>
#include <set>

#include "formats/json.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

std::vector<int64_t> sizes_in(const Json& entry, const char* field, uint64_t most) {
  const Json list = entry.value(field, Json());
  const auto fits = [&](const Json& size) {
    return size.is_number_unsigned() && size.get<uint64_t>() <= most;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), fits)) {
    fail(field, " is ", shown(list), "; expected a list of numbers from 0 to ", most);
  }
  return list;
}

StoredTensor read_entry(const Json& entry, std::span<const std::byte> data) {
  require(entry.is_object() && entry.value("dtype", Json()).is_string(), "its entry has no dtype");
  StoredTensor tensor;
  tensor.type_name = printable(entry["dtype"].get<std::string>());
  tensor.shape = Dims(sizes_in(entry, "shape", kMaxTensorExtent));
  dense_strides(tensor.shape);
  const std::vector<int64_t> offsets = sizes_in(entry, "data_offsets", INT64_MAX);
  require(offsets.size() == 2 && offsets[0] <= offsets[1], "data_offsets is not a start and an end");
  require(offsets[1] <= std::ssize(data), "the file is cut off: data_offsets end at ", offsets[1],
          ", past its ", data.size(), " bytes of data");
  if (tensor.type_name != "F32" && tensor.type_name != "F16" && tensor.type_name != "BF16") return tensor;

  const Format format = parse_format(tensor.type_name);
  const int64_t size = row_bytes(format, tensor.shape.product());
  require(offsets[1] - offsets[0] == size, "data_offsets span ", offsets[1] - offsets[0], " bytes; expected ",
          size, " for shape ", tensor.shape, " in ", tensor.type_name);
  tensor.format = format;
  tensor.bytes = data.subspan(offsets[0], size);
  return tensor;
}

std::set<std::string> shard_names(const Json& index) {
  const Json map = index.value("weight_map", Json());
  require(map.is_object() && !map.empty() && map.size() <= kMaxTensors,
          "weight_map is not an object of 1 to ", kMaxTensors, " names");
  std::set<std::string> names;
  for (const Json& shard : map) {
    if (!shard.is_string() || !is_plain_file_name(shard.get_ref<const std::string&>())) {
      fail("weight_map names the shard ", shown(shard), "; expected a file in the same folder");
    }
    names.insert(shard.get<std::string>());
  }
  require(names.size() <= kMaxModelFiles, "weight_map names ", names.size(), " shards; expected at most ",
          kMaxModelFiles);
  return names;
}

}  // namespace

StoredTensors read_safetensors(const fs::path& path) {
  return concerning(utf8(path), [&] {
    const auto file = map_model_file(path);
    uint64_t header_size = 0;
    require(file->bytes().size() >= sizeof header_size, "the file is cut off in the header's size");
    std::memcpy(&header_size, file->bytes().data(), sizeof header_size);
    const auto rest = file->bytes().subspan(sizeof header_size);
    require(header_size <= rest.size(), "the header's size is ", header_size, ", but only ", rest.size(),
            " bytes follow: the file is cut off, or is not safetensors");

    Json header = concerning("the header", [&] { return parse_json(rest.first(header_size)); });
    header.erase("__metadata__");
    StoredTensors tensors;
    for (const auto& entry : header.items()) {
      if (entry.key().size() > kMaxNameBytes)
        fail("the name of tensor '", printable(entry.key()), "' has over ", kMaxNameBytes, " bytes");
      StoredTensor& tensor = tensors[entry.key()];
      tensor = concerning("tensor '" + printable(entry.key()) + "'",
                          [&] { return read_entry(entry.value(), rest.subspan(header_size)); });
      tensor.file = file;
    }
    require_disjoint(tensors);
    return tensors;
  });
}

StoredTensors read_safetensors_folder(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors", index_path = folder / "model.safetensors.index.json";
  std::error_code ignored;
  if (fs::exists(single, ignored)) return read_safetensors(single);
  require(
      fs::exists(index_path, ignored), utf8(folder),
      ": holds neither model.safetensors nor model.safetensors.index.json; PyTorch .bin files are not read");
  const Json index = read_json(index_path);
  StoredTensors tensors;
  for (const std::string& shard : concerning(utf8(index_path), [&] { return shard_names(index); })) {
    const fs::path path = folder / path_from_utf8(shard);
    StoredTensors part = read_safetensors(path);
    // Then a file that is named twice, through links, fails the second time.
    require(!part.empty(), utf8(path), ": the shard holds no tensors");
    merge_tensors(tensors, std::move(part));
  }
  return tensors;
}

}  // namespace kernlet
