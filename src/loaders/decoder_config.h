#pragma once

// Each reader fills in everything about a Decoder but its weights, and says how to find those.

#include "formats/json.h"
#include "loaders/checkpoint.h"
#include "loaders/families.h"
#include "models/decoder.h"

namespace kernlet {

// Limits on a configuration, far above any real model's.
inline constexpr int64_t kMaxLayers = 4096;
inline constexpr int64_t kMaxHeads = 1024;
inline constexpr int64_t kMaxExperts = 1024;
inline constexpr int64_t kMaxWidth = int64_t{1} << 20;
inline constexpr int64_t kMaxVocabulary = int64_t{1} << 24;
inline constexpr int64_t kMaxContext = int64_t{1} << 28;

// Unless a file says otherwise, each sixth layer of Gemma 3 has no window, and the others this RoPE base.
inline constexpr int64_t kGemmaWindowPattern = 6;
inline constexpr double kGemmaWindowTheta = 1e4;

enum class Presence : uint8_t { absent, present, if_stored };

struct WeightPlan {
  const Family& family;
  const TensorNames& names;
  Presence qkv_bias;
  Presence output_bias;
  Presence ffn_bias;
  bool may_tie_head;
  float norm_offset = 0;  // is added to each norm's stored weight
};

WeightPlan read_hugging_face_config(const Json& config, Decoder& decoder);
WeightPlan read_gguf_config(const Json& metadata, Checkpoint& checkpoint, Decoder& decoder);

void load_decoder(Checkpoint& checkpoint, const WeightPlan& plan, std::optional<Format> format,
                  Decoder& decoder);

// What both readers do once the sizes are in: checks them, and sets what follows from the family.
void lay_out(const Family& family, Decoder& decoder);
std::vector<double> rope_for(const Decoder& decoder, double theta, const RopeScaling& scaling);

// The router and the experts of the layer whose names start with `prefix`.
void load_experts(Checkpoint& checkpoint, const std::string& prefix, const Decoder& decoder,
                  std::optional<Format> format, DecoderLayer& layer);

}  // namespace kernlet
