#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "core/os.h"
#include "core/require.h"
#include "core/utf8_paths.h"
#include "kernlet/quant.h"

namespace kernlet {

// A tensor as it lies in a mapped file, its size and place already checked.
struct StoredTensor {
  std::string type_name;
  // Empty, with no bytes, for a type that Kernlet does not read.
  std::optional<Format> format;
  Dims shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const os::MappedFile> file;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Limits on a file, far above any real model's.
inline constexpr uint64_t kMaxTensors = 1 << 17;
inline constexpr uint64_t kMaxModelFiles = 1 << 12;
inline constexpr uint64_t kMaxNameBytes = 256;
inline constexpr uint64_t kMaxTensorExtent = uint64_t{1} << 32;

// Maps a file, and says so if it is what a failed download leaves in place of a model.
std::shared_ptr<const os::MappedFile> map_model_file(const std::filesystem::path& path);

// Whether a name from a file stays in the folder that it is joined to, on every system.
bool is_plain_file_name(std::string_view name);

// Throws if two tensors share bytes, which would let a small file ask for any amount of memory.
void require_disjoint(const StoredTensors& tensors);

// Moves one file's tensors in with those of the model's other files.
void merge_tensors(StoredTensors& all, StoredTensors part);

// Text from a file, cut short and with control characters replaced, for a message.
std::string printable(std::string_view text);

// Runs `body`, putting `subject` in front of any Error's message.
template <class Body>
auto concerning(const std::string& subject, const Body& body) {
  try {
    return body();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(subject + ": " + error.what());
  } catch (const Error& error) {
    fail(subject, ": ", error.what());
  }
}

}  // namespace kernlet
