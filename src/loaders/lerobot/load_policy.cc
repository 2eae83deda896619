#include <cmath>

#include "formats/safetensors.h"
#include "loaders/lerobot/statistics.h"
#include "loaders/load_onto.h"
#include "loaders/policy_weights.h"
#include "models/diffusion/policy.h"

namespace kernlet {
namespace {

// Only the U-Net's convolutions take a narrower type. The rest is read once for a chunk, or is bound by
// arithmetic.
class PolicyLoader {
 public:
  PolicyLoader(Checkpoint& checkpoint, const LeRobotConfig& config, const PolicyOptions& options,
               Backend& backend)
      : checkpoint_(checkpoint), config_(config), options_(options), backend_(backend) {}

  int64_t weight_bytes() const { return checkpoint_.packed_bytes() + conv_bytes_; }

  UnetWeights unet(int64_t condition_size) {
    // torch.compile leaves its wrapper in the names.
    const std::string plain = "diffusion.unet.", compiled = plain + "_orig_mod.",
                      prefix = checkpoint_.has(compiled + "final_conv.1.weight") ? compiled : plain;
    const std::vector<int64_t>& widths = config_.widths;
    const int64_t time = config_.time_width, action = config_.action.shape[0];
    film_columns_ = time + condition_size;

    UnetWeights weights;
    weights.time_in = linear(prefix + "diffusion_step_encoder.1", 4 * time, time);
    weights.time_out = linear(prefix + "diffusion_step_encoder.3", time, 4 * time);
    for (size_t index = 0; index < widths.size(); ++index) {
      const std::string name = text_of(prefix, "down_modules.", index, '.');
      const int64_t width = widths[index];
      weights.down.push_back(level(name, index == 0 ? action : widths[index - 1], width));
      if (index + 1 < widths.size())
        weights.down.back().resample = conv1d(name + "2", {width, width, 3}, {2, 1});
    }
    weights.middle = level(prefix + "mid_modules.", widths.back(), widths.back());
    for (size_t index = widths.size() - 1; index > 0; --index) {
      const std::string name = text_of(prefix, "up_modules.", weights.up.size(), '.');
      const int64_t width = widths[index - 1];
      weights.up.push_back(level(name, 2 * widths[index], width));
      weights.up.back().resample = conv1d(name + "2", {width, width, 4}, {2, 1, true});
    }
    weights.last = normed_conv1d(prefix + "final_conv.0", widths[0], widths[0]);
    weights.last.norm.groups = kLastNormGroups;
    weights.out = conv1d(prefix + "final_conv.1", {action, widths[0], 1}, {});
    return weights;
  }

  std::shared_ptr<const EncoderWeights> encoder(const std::string& prefix) {
    const auto weights = std::make_shared<EncoderWeights>();
    int64_t channels = 64;
    weights->stem = normed_conv2d(prefix + "backbone.0", prefix + "backbone.1", 3, channels, 7, 2);
    for (int stage = 0; stage < kResnetStages; ++stage) {
      const int64_t width = 64 << stage;
      for (int index = 0; index < config_.stage_blocks[stage]; ++index) {
        const std::string name = text_of(prefix, "backbone.", 4 + stage, '.', index, '.');
        const bool halves = channels != width;
        weights->stages[stage].push_back(
            {normed_conv2d(name + "conv1", name + "bn1", channels, width, 3, halves ? 2 : 1),
             normed_conv2d(name + "conv2", name + "bn2", width, width, 3, 1),
             halves ? normed_conv2d(name + "downsample.0", name + "downsample.1", channels, width, 1, 2)
                    : NormedConv{}});
        channels = width;
      }
    }
    const int64_t keypoints = config_.keypoints, pixels = encoded_extent(config_.image.cropped).pixels();
    weights->keypoints = conv(prefix + "pool.nets", {keypoints, channels, 1, 1}, {}, DType::f32);
    const std::vector<float> grid = checkpoint_.floats(prefix + "pool.pos_grid", {pixels, 2});
    weights->grid = backend_.constant({grid.data(), {pixels, 2}});
    weights->out = linear(prefix + "out", 2 * keypoints, 2 * keypoints);
    return weights;
  }

 private:
  Buffer vector(const std::string& name, int64_t length) {
    return backend_.constant(checkpoint_.vector(name, length));
  }

  DeviceLinear linear(const std::string& name, int64_t rows, int64_t columns) {
    return {backend_.matrix(checkpoint_.matrices(name + ".weight", {rows}, columns, false, {}).front()),
            vector(name + ".bias", rows)};
  }

  GroupNorm group_norm(const std::string& name, int64_t channels, int64_t groups) {
    return {vector(name + ".weight", channels), vector(name + ".bias", channels), groups};
  }

  DeviceConv pack(const ConstView& weight, std::span<const float> bias, const ConvSteps& steps, DType type) {
    if (checkpoint_.is_survey()) return {};
    conv_bytes_ += weight.shape.product() * element_bytes(type);
    return backend_.convolution(weight, bias, steps, type);
  }

  DeviceConv conv(const std::string& name, const Dims& shape, const ConvSteps& steps, DType type) {
    const std::vector<float> bias = checkpoint_.vector(name + ".bias", shape[steps.transposed ? 1 : 0]);
    DeviceConv packed;
    checkpoint_.read(name + ".weight", shape,
                     [&](const ConstView& weight) { packed = pack(weight, bias, steps, type); });
    return packed;
  }

  DeviceConv conv1d(const std::string& name, const Dims& shape, const ConvSteps& steps) {
    return conv(name, shape, steps, type_for(checkpoint_, name + ".weight", options_));
  }

  NormedConv normed_conv1d(const std::string& name, int64_t in, int64_t out) {
    return {conv1d(name + ".block.0", {out, in, config_.kernel}, {1, config_.kernel / 2}),
            group_norm(name + ".block.1", out, config_.groups)};
  }

  UnetBlock block(const std::string& name, int64_t in, int64_t out) {
    return {normed_conv1d(name + ".conv1", in, out), normed_conv1d(name + ".conv2", out, out),
            linear(name + ".cond_encoder.1", config_.film_scales ? 2 * out : out, film_columns_),
            in == out ? DeviceConv{} : conv1d(name + ".residual_conv", {out, in, 1}, {})};
  }

  UnetLevel level(const std::string& prefix, int64_t in, int64_t out) {
    return {{block(prefix + "0", in, out), block(prefix + "1", out, out)}, {}};
  }

  NormedConv normed_conv2d(const std::string& name, const std::string& norm, int64_t in, int64_t out,
                           int64_t kernel, int64_t stride) {
    const Dims shape{out, in, kernel, kernel};
    const ConvSteps steps{stride, kernel / 2};
    std::vector<float> weight = checkpoint_.floats(name + ".weight", shape);
    if (config_.has_group_norm)
      return {pack({weight.data(), shape}, {}, steps, DType::f32), group_norm(norm, out, out / 16)};

    const std::vector<float> gain = checkpoint_.vector(norm + ".weight", out),
                             mean = checkpoint_.vector(norm + ".running_mean", out),
                             variance = checkpoint_.vector(norm + ".running_var", out);
    std::vector<float> bias = checkpoint_.vector(norm + ".bias", out);
    checkpoint_.discard(norm + ".num_batches_tracked");
    const int64_t each = in * kernel * kernel;
    for (int64_t channel = 0; channel < out; ++channel) {
      const double scale = gain[channel] / std::sqrt(variance[channel] + kTorchNormEps);
      for (float& value : std::span(weight).subspan(channel * each, each))
        value = static_cast<float>(value * scale);
      bias[channel] = static_cast<float>(bias[channel] - mean[channel] * scale);
    }
    return {pack({weight.data(), shape}, bias, steps, DType::f32), {}};
  }

  Checkpoint& checkpoint_;
  const LeRobotConfig& config_;
  const PolicyOptions& options_;
  Backend& backend_;
  int64_t film_columns_ = 0;
  int64_t conv_bytes_ = 0;
};

void load_weights(Checkpoint& checkpoint, const LeRobotConfig& config, const PolicyOptions& options,
                  DiffusionParts& parts) {
  PolicyLoader loader(checkpoint, config, options, *parts.backend);
  DiffusionInfo& info = parts.info = {};
  std::shared_ptr<const EncoderWeights> encoder;
  int cameras = 0;
  for (Feature& feature : parts.features) {
    if (feature.is_image()) {
      if (!config.shares_encoder || !encoder) {
        encoder =
            loader.encoder("diffusion.rgb_encoder." + (config.shares_encoder ? "" : text_of(cameras++, '.')));
      }
      feature.encoder = encoder;
      ImageRecipe recipe = config.image;
      recipe.scale = feature.normalization.scale;
      recipe.shift = feature.normalization.shift;
      feature.recipe = parts.backend->recipe(recipe);
    }
    info.inputs.push_back(
        {feature.keys.front(), feature.shape, {feature.keys.begin() + 1, feature.keys.end()}});
    info.condition_size += config.observation_steps * feature.width();
  }
  parts.unet = loader.unet(info.condition_size);
  info.action_size = config.action.shape[0];
  info.horizon = config.horizon;
  info.observation_steps = config.observation_steps;
  info.action_steps = config.action_steps;
  info.weight_bytes = loader.weight_bytes();
}

// The first call of each kind builds a graph, which should not happen inside the control loop.
void rehearse(const DiffusionInfo& info, ObservationEncoder& encoder, Denoiser& denoiser) {
  const float zero = 0;
  const uint8_t black = 0;
  std::vector<Observed> observation;
  observation.reserve(info.inputs.size());
  for (const auto& [key, shape, other_keys] : info.inputs) {
    observation.push_back({key, shape.rank() == 1
                                    ? ConstView(&zero, shape, {0})
                                    : ConstView(&black, {shape[1], shape[2], shape[0]}, {0, 0, 0})});
  }
  std::vector<float> encoded(encoder.width());
  encoder.encode(observation, encoded);
  const std::vector<float> condition(info.condition_size);
  denoiser.denoise(std::vector<float>(info.horizon * info.action_size), 0, condition);
  Random random(0);
  denoiser.sample(condition, {}, random);
}

}  // namespace

DiffusionPolicy::DiffusionPolicy(const std::filesystem::path& source, const PolicyOptions& options,
                                 Executor& executor) {
  DiffusionParts parts;
  parts.backend = backend_for(options, executor);
  std::error_code ignored;
  require(std::filesystem::is_directory(source, ignored), utf8(source),
          ": not a folder; expected one with LeRobot's config.json and model.safetensors");
  for (const char* inner : {"pretrained_model", "checkpoints/last/pretrained_model"}) {
    require(std::filesystem::exists(source / "config.json", ignored) ||
                !std::filesystem::exists(source / inner, ignored),
            utf8(source), ": it has no config.json; the policy is in ", utf8(source / inner));
  }
  const LeRobotConfig config = read_lerobot_config(source / "config.json");
  parts.encoder_input = config.image.cropped;
  parts.schedule = config.schedule;

  const Progress unreported;
  Checkpoint checkpoint(read_safetensors_folder(source), parts.arena, unreported, executor);
  Normalizers normalizers = read_normalizers(source, config, checkpoint, executor);
  parts.features = std::move(normalizers.inputs);
  parts.to_raw_action = std::move(normalizers.to_raw_action);
  concerning(utf8(source), [&] {
    load_onto(parts.backend, options.device, parts.arena, checkpoint,
              [&](Checkpoint& stored) { load_weights(stored, config, options, parts); });
    state_ = std::make_unique<DiffusionState>(std::move(parts), executor);
  });
  if (options.device == Device::cuda) rehearse(info(), state_->encoder_, state_->denoiser_);
}

}  // namespace kernlet
