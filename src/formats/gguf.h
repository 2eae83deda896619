#pragma once

#include "formats/json.h"
#include "formats/stored_tensor.h"

namespace kernlet {

// NOLINTNEXTLINE(bugprone-exception-escape): it sees throws in Json's constructor that null cannot reach.
struct GgufModel {
  Json metadata;
  StoredTensors tensors;
};

// Reads a GGUF file of version 2 or 3, with its other parts if it is split. The tokenizer's keys are
// checked but left out: they are most of the metadata, and a model does not use them.
GgufModel read_gguf(const std::filesystem::path& path);

// The keys that read_gguf() leaves out.
Json read_gguf_tokenizer(const std::filesystem::path& path);

}  // namespace kernlet
