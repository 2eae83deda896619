#pragma once

#include "formats/json.h"
#include "loaders/checkpoint.h"
#include "models/mamba.h"

namespace kernlet {

struct MambaPlan {
  bool is_gguf;
  float eps;
  bool has_biases;
  bool has_conv_bias;
  bool may_tie_head;
};

std::shared_ptr<Mamba> new_mamba(Device device);

// Each fills in everything but the weights: from config.json, or from a GGUF file's metadata.
MambaPlan read_mamba_config(const Json& values, Mamba& mamba);
MambaPlan read_mamba_metadata(const Json& metadata, const Checkpoint& checkpoint, Mamba& mamba);

void load_mamba(Checkpoint& checkpoint, const MambaPlan& plan, const ModelOptions& options,
                Executor& executor, Mamba& mamba);

}  // namespace kernlet
