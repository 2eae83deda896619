#include "formats/gguf.h"

#include "input.h"

void kernlet::fuzz::run(std::string_view input) {
  const std::filesystem::path path = as_one_file(input);
  succeed_or_refuse([&] { read_gguf_tokenizer(path); });
  touch(read_gguf(path).tensors);
}
