#include "input.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include "kernels/quant/format.h"

namespace kernlet::fuzz {
namespace {

namespace fs = std::filesystem;

// A small positive number in every float type. Past these the file is a hole, with room for a ResNet-18.
const std::string kTensorData(size_t{1} << 17, '\x3c');
constexpr uintmax_t kTensorFileBytes = uintmax_t{48} << 20;

fs::path empty_folder() {
  static const fs::path folder = fs::temp_directory_path() / text_of("kernlet-fuzz-", getpid());
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

void check(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "Failed: " << what << '\n';
  std::abort();
}

void write_file(const fs::path& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  const bool is_safetensors = path.extension() == ".safetensors";
  if (const uint64_t size = contents.size(); is_safetensors)
    file.write(reinterpret_cast<const char*>(&size), sizeof size);
  file << contents;
  if (!is_safetensors && path.extension() != ".gguf") return;
  file << kTensorData << std::flush;
  fs::resize_file(path, kTensorFileBytes);
}

}  // namespace

fs::path as_one_file(std::string_view input) {
  fs::path path = empty_folder() / "input";
  std::ofstream(path, std::ios::binary) << input;
  return path;
}

fs::path as_folder(std::string_view input) {
  constexpr std::string_view kMark = "\n#FILE ";
  const fs::path folder = empty_folder();
  fs::path first;
  for (size_t at = input.find(kMark), files = 0; at != std::string_view::npos && files < 8; ++files) {
    input.remove_prefix(at + kMark.size());
    at = input.find(kMark);
    const std::string_view part = input.substr(0, at), name = part.substr(0, part.find('\n'));
    if (name.size() == part.size() || name.size() > 64 || !is_plain_file_name(name) ||
        printable(name) != name)
      continue;
    write_file(folder / name, part.substr(name.size() + 1));
    if (first.empty()) first = folder / name;
  }
  return first.empty() ? folder / "nothing" : first;
}

void touch(const StoredTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.bytes.empty()) continue;
    const std::span<const std::byte> file = tensor.file->bytes();
    check(tensor.bytes.begin() >= file.begin() && tensor.bytes.end() <= file.end(),
          "a tensor lies in its file");
    const FormatInfo& format = info(*tensor.format);
    check(std::ssize(tensor.bytes) == tensor.shape.product() / format.block_values * format.block_bytes,
          "a tensor has the bytes of its shape");
    float values[kMaxBlockValues];
    for (const auto block : {tensor.bytes.first(format.block_bytes), tensor.bytes.last(format.block_bytes)})
      dequantize(block, format.format, {values, {format.block_values}});
  }
}

void succeed_or_refuse(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    check(std::ranges::none_of(message, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }),
          text_of("a message has no control characters: ", message));
  }
}

}  // namespace kernlet::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kernlet::fuzz::succeed_or_refuse([&] { kernlet::fuzz::run({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
