#include "formats/stored_tensor.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace kernlet {

std::shared_ptr<const os::MappedFile> map_model_file(const std::filesystem::path& path) {
  auto file = std::make_shared<const os::MappedFile>(path);
  std::string start(reinterpret_cast<const char*>(file->bytes().data()),
                    std::min<size_t>(file->bytes().size(), 64));
  for (char& letter : start) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  require(!start.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself; run `git lfs pull`, or download it again");
  start.erase(0, start.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  require(!start.starts_with("<!doctype") && !start.starts_with("<html"),
          "this is an HTML page, not a model; download the file itself rather than the page about it");
  return file;
}

bool is_plain_file_name(std::string_view name) {
  unsigned char previous = 0;
  for (const unsigned char byte : name) {
    // Messages show the name as part of a path. UTF-8 has control characters of two bytes too.
    const bool is_control = byte < ' ' || byte == 0x7f || (previous == 0xc2 && byte < 0xa0);
    if (is_control || byte == '/' || byte == '\\' || byte == ':') return false;
    previous = byte;
  }
  return name.size() <= kMaxNameBytes && name.find_first_not_of('.') != std::string_view::npos;
}

void require_disjoint(const StoredTensors& tensors) {
  std::vector<const StoredTensors::value_type*> in_order;
  for (const auto& entry : tensors) {
    if (!entry.second.bytes.empty()) in_order.push_back(&entry);
  }
  std::sort(in_order.begin(), in_order.end(),
            [](auto* a, auto* b) { return a->second.bytes.data() < b->second.bytes.data(); });
  for (size_t i = 1; i < in_order.size(); ++i) {
    const auto earlier = in_order[i - 1]->second.bytes;
    if (earlier.data() + earlier.size() <= in_order[i]->second.bytes.data()) continue;
    fail("the offsets of tensors '", printable(in_order[i - 1]->first), "' and '",
         printable(in_order[i]->first), "' overlap");
  }
}

void merge_tensors(StoredTensors& all, StoredTensors part) {
  all.merge(part);
  if (!part.empty()) fail("tensor '", printable(part.begin()->first), "' is in two of the model's files");
  require(all.size() <= kMaxTensors, "the model's files hold more than ", kMaxTensors, " tensors");
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string shown(text.substr(0, kLongest));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return text.size() > kLongest ? shown + "..." : shown;
}

}  // namespace kernlet
