#pragma once

#include "formats/stored_tensor.h"

namespace kernlet {

StoredTensors read_safetensors(const std::filesystem::path& path);

// A Hugging Face folder's model.safetensors, or the shards that its index names.
StoredTensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace kernlet
