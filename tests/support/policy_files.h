#pragma once

// Small checkpoints with random weights, each in a temporary folder of its own.

#include <filesystem>
#include <string>
#include <vector>

#include "formats/json.h"
#include "kernlet/language_model.h"

namespace kernlet {

class CheckpointFolder {
 public:
  using Shapes = std::vector<std::pair<std::string, std::vector<int64_t>>>;

  CheckpointFolder(const Json& config, const Shapes& shapes);
  CheckpointFolder(const CheckpointFolder&) = delete;
  CheckpointFolder& operator=(const CheckpointFolder&) = delete;
  ~CheckpointFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

// A vocabulary of 100 and a width of 64. It also holds a flow head from those 64 to an action of 7.
CheckpointFolder mamba_with_flow_head();
inline constexpr int64_t kMambaVocabulary = 100;
std::vector<int32_t> mamba_ids(int64_t count);
std::vector<float> logits_in_chunks(Session session, std::span<const int32_t> ids, size_t chunk);

// A state of 3 and a camera of 20 x 24 under "camera", to chunks of 8 actions of 2, of which 3 are used.
CheckpointFolder small_diffusion_policy();

}  // namespace kernlet
