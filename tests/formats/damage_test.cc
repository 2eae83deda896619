// Every cut and many corruptions of small files, so that the sanitizers see the readers' error paths.
// tests/python has the messages for particular faults.

#include <unistd.h>

#include <fstream>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "support/targets.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string counted(const std::string& text) { return bytes_of(uint64_t{text.size()}) + text; }

std::string small_gguf() {
  std::string file = "GGUF" + bytes_of(3U, uint64_t{2}, uint64_t{3});
  file += counted("general.alignment") + bytes_of(4U, 32U);
  file += counted("name") + bytes_of(8U) + counted("value");
  file += counted("tokenizer.list") + bytes_of(9U, 8U, uint64_t{2}) + counted("a") + counted("b");
  file += counted("first") + bytes_of(1U, uint64_t{8}, 0U, uint64_t{0});
  file += counted("second") + bytes_of(2U, uint64_t{32}, uint64_t{2}, 8U, uint64_t{32});
  file.resize((file.size() + 31) / 32 * 32 + 32 + size_t{2} * 34);
  return file;
}

std::string small_safetensors() {
  return counted(R"({"first":{"dtype":"F32","shape":[8],"data_offsets":[0,32]},)"
                 R"("second":{"dtype":"BF16","shape":[2,32],"data_offsets":[32,160]}})") +
         std::string(160, '\0');
}

void expect_read_or_refused(const std::string& whole, StoredTensors (*read)(const fs::path&)) {
  const fs::path path = fs::path(testing::TempDir()) / text_of("kernlet-damage-", getpid());
  const auto read_bytes = [&](const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return read(path);
  };
  EXPECT_EQ(read_bytes(whole).at("second").shape, Dims({2, 32}));
  for (size_t place = 0; place < whole.size(); ++place) {
    EXPECT_REFUSED(read_bytes(whole.substr(0, place)), path.string()) << place;
    for (const char wrong : {'\0', '\x09', '9', '\x7f', '\xff'}) {
      std::string damaged = whole;
      damaged[place] = wrong;
      try {
        for (const auto& [name, tensor] : read_bytes(damaged)) {
          if (tensor.bytes.empty()) continue;
          EXPECT_LE(tensor.bytes.data() + tensor.bytes.size(), tensor.file->bytes().data() + whole.size())
              << name;
        }
      } catch (const Error& error) {
        EXPECT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
      }
    }
  }
  fs::remove(path);
}

TEST(Damage, GgufIsReadWithinBoundsOrRefused) {
  expect_read_or_refused(small_gguf(), [](const fs::path& path) {
    read_gguf_tokenizer(path);
    return read_gguf(path).tensors;
  });
}

TEST(Damage, SafetensorsIsReadWithinBoundsOrRefused) {
  expect_read_or_refused(small_safetensors(), read_safetensors);
}

}  // namespace
}  // namespace kernlet
