#include "support/policy_files.h"

#include <cmath>
#include <fstream>
#include <random>

#include "core/random.h"
#include "core/require.h"

namespace kernlet {

CheckpointFolder::CheckpointFolder(const Json& config, const Shapes& shapes)
    : path(std::filesystem::temp_directory_path() / text_of("kernlet-test-", std::random_device()())) {
  std::filesystem::create_directory(path);
  std::ofstream(path / "config.json") << config;
  Json header;
  std::vector<float> data;
  Random random(0);
  for (const auto& [name, shape] : shapes) {
    const int64_t count = Dims(shape).product(), inputs = count / shape[0], begin = 4 * std::ssize(data);
    header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, begin + 4 * count}}};
    // Gains and deviations are near 1.
    const bool is_gain = name.ends_with(".std") || (name.ends_with(".weight") && shape.size() == 1);
    const double reach = inputs == 1 ? 0.5 : 3 / std::sqrt(static_cast<double>(inputs));
    for (int64_t index = 0; index < count; ++index)
      data.push_back(static_cast<float>(is_gain + (random.uniform() - 0.5) * reach));
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t size = text.size();
  std::ofstream file(path / "model.safetensors", std::ios::binary);
  file.write(reinterpret_cast<const char*>(&size), sizeof size) << text;
  file.write(reinterpret_cast<const char*>(data.data()), 4 * std::ssize(data));
}

CheckpointFolder mamba_with_flow_head() {
  CheckpointFolder::Shapes shapes{{"embeddings.weight", {100, 64}},    {"norm_f.weight", {64}},
                                  {"flow.in_proj.weight", {96, 7}},    {"flow.time_proj.weight", {96, 32}},
                                  {"flow.cond_proj.weight", {96, 64}}, {"flow.layers.0.weight", {40, 96}},
                                  {"flow.out_proj.weight", {7, 40}}};
  const CheckpointFolder::Shapes layer{{"norm.weight", {64}},
                                       {"mixer.in_proj.weight", {256, 64}},
                                       {"mixer.conv1d.weight", {128, 1, 4}},
                                       {"mixer.conv1d.bias", {128}},
                                       {"mixer.x_proj.weight", {36, 128}},
                                       {"mixer.dt_proj.weight", {128, 4}},
                                       {"mixer.dt_proj.bias", {128}},
                                       {"mixer.A_log", {128, 16}},
                                       {"mixer.D", {128}},
                                       {"mixer.out_proj.weight", {64, 128}}};
  for (int index = 0; index < 2; ++index) {
    for (const auto& [name, shape] : layer) shapes.emplace_back(text_of("layers.", index, '.', name), shape);
  }
  return {{{"model_type", "mamba"}, {"vocab_size", 100}, {"hidden_size", 64}, {"num_hidden_layers", 2}},
          shapes};
}

std::vector<int32_t> mamba_ids(int64_t count) {
  std::vector<int32_t> ids(count);
  Random random(0);
  for (int32_t& id : ids) id = static_cast<int32_t>(random.next() % kMambaVocabulary);
  return ids;
}

std::vector<float> logits_in_chunks(Session session, std::span<const int32_t> ids, size_t chunk) {
  std::vector<float> logits(ids.size() * kMambaVocabulary);
  for (size_t first = 0; first < ids.size(); first += chunk) {
    const size_t count = std::min(chunk, ids.size() - first);
    session.feed(ids.subspan(first, count),
                 std::span(logits).subspan(first * kMambaVocabulary, count * kMambaVocabulary));
  }
  return logits;
}

CheckpointFolder small_diffusion_policy() {
  CheckpointFolder::Shapes shapes;
  const auto layer = [&](const std::string& name, const std::vector<int64_t>& shape, bool has_bias = true) {
    shapes.emplace_back(text_of("diffusion.", name, ".weight"), shape);
    if (has_bias) shapes.emplace_back(text_of("diffusion.", name, ".bias"), std::vector{shape[0]});
  };
  const auto normed = [&](const std::string& name, int64_t in, int64_t out) {
    layer(name + ".block.0", {out, in, 3});
    layer(name + ".block.1", {out});
  };
  const auto level = [&](const std::string& prefix, int64_t in, int64_t out) {
    for (const char* index : {"0", "1"}) {
      const std::string name = text_of("unet.", prefix, index);
      normed(name + ".conv1", in, out);
      normed(name + ".conv2", out, out);
      layer(name + ".cond_encoder.1", {2 * out, 8 + 2 * (3 + 8)});
      if (in != out) layer(name + ".residual_conv", {out, in, 1});
      in = out;
    }
  };
  layer("unet.diffusion_step_encoder.1", {32, 8});
  layer("unet.diffusion_step_encoder.3", {8, 32});
  level("down_modules.0.", 2, 24);
  layer("unet.down_modules.0.2", {24, 24, 3});
  level("down_modules.1.", 24, 136);
  level("mid_modules.", 136, 136);
  level("up_modules.0.", 272, 24);
  layer("unet.up_modules.0.2", {24, 24, 4});
  normed("unet.final_conv.0", 24, 24);
  layer("unet.final_conv.1", {2, 24, 1});

  layer("rgb_encoder.backbone.0", {64, 3, 7, 7}, false);
  layer("rgb_encoder.backbone.1", {64});
  for (int64_t block = 0, in = 64; block < 8; ++block) {
    const std::string name = text_of("rgb_encoder.backbone.", 4 + block / 2, '.', block % 2);
    const int64_t out = 64 << block / 2;
    layer(name + ".conv1", {out, in, 3, 3}, false);
    layer(name + ".conv2", {out, out, 3, 3}, false);
    for (const char* norm : {".bn1", ".bn2"}) layer(name + norm, {out});
    if (in != out) {
      layer(name + ".downsample.0", {out, in, 1, 1}, false);
      layer(name + ".downsample.1", {out});
    }
    in = out;
  }
  layer("rgb_encoder.pool.nets", {4, 512, 1, 1});
  layer("rgb_encoder.out", {8, 8});
  shapes.push_back({"diffusion.rgb_encoder.pool.pos_grid", {2, 2}});
  for (const char* statistic : {".mean", ".std"}) {
    shapes.push_back({text_of("normalize_inputs.buffer_observation_state", statistic), {3}});
    shapes.push_back({text_of("normalize_inputs.buffer_camera", statistic), {3, 1, 1}});
    shapes.push_back({text_of("unnormalize_outputs.buffer_action", statistic), {2}});
  }
  return {Json::parse(R"({
    "type": "diffusion", "n_obs_steps": 2, "horizon": 8, "n_action_steps": 3,
    "input_features": {"observation.state": {"type": "STATE", "shape": [3]},
                       "camera": {"type": "VISUAL", "shape": [3, 20, 24]}},
    "output_features": {"action": {"type": "ACTION", "shape": [2]}},
    "normalization_mapping": {"STATE": "MEAN_STD", "VISUAL": "MEAN_STD", "ACTION": "MEAN_STD"},
    "resize_shape": [12, 40], "crop_ratio": 0.9, "use_group_norm": true,
    "use_separate_rgb_encoder_per_camera": false, "spatial_softmax_num_keypoints": 4,
    "down_dims": [24, 136], "kernel_size": 3, "diffusion_step_embed_dim": 8, "num_inference_steps": 3})"),
          shapes};
}

}  // namespace kernlet
