#include "loaders/lerobot/config.h"

#include <cmath>

#include "formats/stored_tensor.h"
#include "loaders/settings.h"

namespace kernlet {
namespace {

// Far above any real policy's.
constexpr int64_t kMaxSize = 1 << 16;
constexpr int64_t kMaxSide = 1 << 13;
constexpr int64_t kMaxHorizon = 1 << 12;
constexpr int64_t kMaxTrainSteps = 10000;
constexpr size_t kMaxLevels = 12;
constexpr size_t kMaxInputs = 64;
// These two bound the activations, which a small file could otherwise make gigabytes of.
constexpr int64_t kMaxEncodedPixels = 1 << 22;
constexpr int64_t kMaxChunkValues = 1 << 22;

// They bear on training or on publishing, and not on a loaded policy's results.
constexpr const char* kIgnored[] = {"device",
                                    "use_amp",
                                    "push_to_hub",
                                    "repo_id",
                                    "private",
                                    "tags",
                                    "license",
                                    "pretrained_path",
                                    "pretrained_revision",
                                    "pretrained_backbone_weights",
                                    "drop_n_last_frames",
                                    "crop_is_random",
                                    "gradient_checkpointing",
                                    "compile_model",
                                    "compile_mode",
                                    "do_mask_loss_for_padding",
                                    "optimizer_lr",
                                    "optimizer_betas",
                                    "optimizer_eps",
                                    "optimizer_weight_decay",
                                    "scheduler_name",
                                    "scheduler_warmup_steps"};

std::vector<int64_t> read_sizes(Settings& config, const std::string& key, size_t fewest, size_t most,
                                int64_t highest) {
  const Json& list = config.value(key);
  const auto fits = [&](const Json& size) {
    return size.is_number_unsigned() && size >= 1 && size <= highest;
  };
  if (!list.is_array() || list.size() < fewest || list.size() > most ||
      !std::all_of(list.begin(), list.end(), fits)) {
    config.refuse(key, text_of("a list of ", fewest, fewest < most ? text_of(" to ", most) : "",
                               " whole numbers, each from 1 to ", highest));
  }
  return list;
}

// The place of the value among `names`.
int read_choice(Settings& config, const std::string& key, std::initializer_list<std::string_view> names) {
  const auto* found = std::find(names.begin(), names.end(), config.text(key, std::string(*names.begin())));
  if (found == names.end()) config.refuse(key, "one of " + join(names, [](auto name) { return name; }));
  return static_cast<int>(found - names.begin());
}

// These defaults differ between versions of LeRobot, which always writes them.
bool required_flag(Settings& config, const std::string& key) {
  if (!config.has(key)) config.refuse(key, "true or false");
  return config.flag(key, false);
}

LeRobotFeature read_feature(const Json& features, const std::string& key, const std::string& type) {
  return concerning("feature '" + printable(key) + "'", [&] {
    require(features.contains(key), "it is missing");
    Settings feature(features[key]);
    if (feature.text("type") != type) feature.refuse("type", type);
    const bool is_image = type == "VISUAL";
    const size_t rank = is_image ? 3 : 1;
    const Dims shape(read_sizes(feature, "shape", rank, rank, is_image ? kMaxSide : kMaxSize));
    if (is_image && shape[0] != 3) feature.refuse("shape", "[3, height, width]");
    return LeRobotFeature{key, type, shape};
  });
}

void read_features(Settings& config, const std::vector<std::string>& input_keys, LeRobotConfig& policy) {
  for (const char* key : {"input_features", "output_features", "normalization_mapping"}) {
    if (!config.value(key).is_object()) config.refuse(key, "an object");
  }
  const Json& inputs = config.value("input_features");
  require(inputs.size() <= kMaxInputs, "input_features has ", inputs.size(), " entries; expected at most ",
          kMaxInputs);
  policy.inputs = {read_feature(inputs, "observation.state", "STATE")};
  // LeRobot ignores any other state, and any other kind of input.
  for (const char* type : {"VISUAL", "ENV"}) {
    for (const std::string& key : input_keys) {
      if (Settings(inputs[key]).value("type") != type) continue;
      require(policy.inputs.back().type != "ENV", "input_features has a second ENV feature, '",
              printable(key), "'");
      policy.inputs.push_back(read_feature(inputs, key, type));
    }
  }
  require(policy.inputs.size() > 1, "input_features has neither a camera nor an environment state");
  policy.action = read_feature(config.value("output_features"), "action", "ACTION");
  policy.normalization = config.value("normalization_mapping");
}

void read_image_sizes(Settings& config, const Dims& shape, ImageRecipe& image) {
  const auto extent = [&](const char* key) {
    const std::vector<int64_t> sizes = read_sizes(config, key, 2, 2, kMaxSide);
    return Extent{sizes[0], sizes[1]};
  };
  image.given = image.resized = image.cropped = {shape[1], shape[2]};
  if (config.has("resize_shape")) {
    // LeRobot then derives the crop, whatever crop_shape says.
    image.resized = extent("resize_shape");
    const double ratio = std::min(config.number("crop_ratio", 1), 2.0);
    image.cropped = {static_cast<int64_t>(static_cast<double>(image.resized.height) * ratio),
                     static_cast<int64_t>(static_cast<double>(image.resized.width) * ratio)};
    if (ratio > 1 || image.cropped.pixels() == 0)
      config.refuse("crop_ratio", "at most 1, leaving some pixels");
  } else if (config.has("crop_shape")) {
    image.cropped = extent("crop_shape");
    if (image.cropped.height > shape[1] || image.cropped.width > shape[2])
      config.refuse("crop_shape", text_of("at most the image's ", Dims{shape[1], shape[2]}));
  }
  require(image.cropped.pixels() <= kMaxEncodedPixels, "an image has ", image.cropped.pixels(),
          " pixels after resize_shape and crop_shape; expected at most ", kMaxEncodedPixels);
  // torchvision rounds half a margin to even.
  const auto half = [](int64_t margin) { return margin / 2 + (margin % 4 == 3); };
  image.top = half(image.resized.height - image.cropped.height);
  image.left = half(image.resized.width - image.cropped.width);
}

void read_encoder(Settings& config, LeRobotConfig& policy) {
  for (const char* key : {"vision_backbone", "resize_shape", "crop_ratio", "crop_shape", "use_group_norm",
                          "spatial_softmax_num_keypoints", "use_separate_rgb_encoder_per_camera"}) {
    config.value(key);
  }
  const LeRobotFeature& first = policy.inputs[1];
  if (first.type != "VISUAL") return;
  for (const LeRobotFeature& input : policy.inputs) {
    require(input.type != "VISUAL" || input.shape == first.shape, "camera '", printable(input.key),
            "' has shape ", input.shape, "; expected ", first.shape, ", as '", printable(first.key), "' has");
  }
  read_image_sizes(config, first.shape, policy.image);
  policy.stage_blocks = read_choice(config, "vision_backbone", {"resnet18", "resnet34"}) == 0
                            ? std::array{2, 2, 2, 2}
                            : std::array{3, 4, 6, 3};
  policy.has_group_norm = required_flag(config, "use_group_norm");
  policy.shares_encoder = !required_flag(config, "use_separate_rgb_encoder_per_camera");
  policy.keypoints = config.integer("spatial_softmax_num_keypoints", 1, kMaxSize, 32);
}

void read_unet(Settings& config, LeRobotConfig& policy) {
  policy.widths = read_sizes(config, "down_dims", 1, kMaxLevels, kMaxSize);
  policy.kernel = config.integer("kernel_size", 1, 255, 5);
  if (policy.kernel % 2 == 0) config.refuse("kernel_size", "an odd number");
  policy.groups = config.integer("n_groups", 1, kMaxSize, 8);
  if (std::ranges::any_of(policy.widths, [&](int64_t width) { return width % policy.groups != 0; }))
    config.refuse("n_groups", "a number that divides each of down_dims");
  if (policy.widths[0] % kLastNormGroups != 0)
    config.refuse("down_dims", text_of("a multiple of ", kLastNormGroups, " first"));
  policy.time_width = config.integer("diffusion_step_embed_dim", 4, kMaxSide, 128);
  if (policy.time_width % 2 != 0) config.refuse("diffusion_step_embed_dim", "an even number");
  policy.film_scales = config.flag("use_film_scale_modulation", true);

  policy.horizon = config.integer("horizon", 1, kMaxHorizon);
  const int64_t widest = std::max(std::ranges::max(policy.widths), policy.action.shape[0]);
  if (policy.horizon * widest > kMaxChunkValues)
    config.refuse("horizon", text_of("at most ", kMaxChunkValues / widest, " at a width of ", widest));
  const int64_t shrinking = int64_t{1} << (policy.widths.size() - 1);
  if (policy.horizon % shrinking != 0) config.refuse("horizon", text_of("a multiple of ", shrinking));
  policy.observation_steps = config.integer("n_obs_steps", 1, policy.horizon);
  // LeRobot takes what the chunk has, if that is fewer.
  policy.action_steps = std::min(config.integer("n_action_steps", 1, kMaxHorizon),
                                 policy.horizon - policy.observation_steps + 1);
}

ScheduleSettings read_schedule(Settings& config) {
  ScheduleSettings schedule;
  schedule.scheduler = static_cast<Scheduler>(read_choice(config, "noise_scheduler_type", {"DDPM", "DDIM"}));
  schedule.train_steps = config.integer("num_train_timesteps", 1, kMaxTrainSteps, 100);
  schedule.steps = config.integer("num_inference_steps", 1, schedule.train_steps, schedule.train_steps);
  schedule.betas = static_cast<BetaSchedule>(
      read_choice(config, "beta_schedule", {"squaredcos_cap_v2", "linear", "scaled_linear"}));
  schedule.first_beta = config.number("beta_start", 1e-4);
  schedule.last_beta = config.number("beta_end", 0.02);
  schedule.predicts_noise = read_choice(config, "prediction_type", {"epsilon", "sample"}) == 0;
  const auto range = static_cast<float>(config.number("clip_sample_range", 1));
  schedule.limit = config.flag("clip_sample", true) ? range : kNoLimit;
  return schedule;
}

}  // namespace

LeRobotConfig read_lerobot_config(const std::filesystem::path& path) {
  const Json values = read_json(path);
  return concerning(utf8(path), [&] {
    Settings config(values);
    if (config.value("type") != "diffusion") config.refuse("type", "diffusion, as LeRobot writes it");
    config.require_unused("use_peft", false);
    LeRobotConfig policy;
    // The cameras' features join the condition in the order of the file.
    read_features(config, keys_as_written(path, "input_features"), policy);
    read_encoder(config, policy);
    read_unet(config, policy);
    policy.schedule = read_schedule(config);
    for (const char* key : kIgnored) config.value(key);
    config.require_all_read();
    return policy;
  });
}

}  // namespace kernlet
