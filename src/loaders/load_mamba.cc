#include "loaders/load_mamba.h"

#include "kernels/quant/format.h"
#include "kernlet/conv.h"
#include "kernlet/scan.h"
#include "loaders/decoder_config.h"
#include "loaders/load_onto.h"
#include "loaders/settings.h"
#include "loaders/vocabulary_tables.h"

namespace kernlet {
namespace {

struct MambaNames {
  std::string_view prefix;  // may be missing from all but the head
  std::string_view embedding, final_norm, head, layer;
  std::string_view norm, in, conv, x, delta, a, d, out;
};

constexpr MambaNames kInFolders{"backbone.",     "embeddings",    "norm_f",        "lm_head",
                                "layers.",       "norm",          "mixer.in_proj", "mixer.conv1d",
                                "mixer.x_proj",  "mixer.dt_proj", "mixer.A_log",   "mixer.D",
                                "mixer.out_proj"};
constexpr MambaNames kInGguf{"",          "token_embd", "output_norm", "output", "blk.",
                             "attn_norm", "ssm_in",     "ssm_conv1d",  "ssm_x",  "ssm_dt",
                             "ssm_a",     "ssm_d",      "ssm_out"};

class MambaLoader {
 public:
  MambaLoader(Checkpoint& checkpoint, const MambaPlan& plan, std::optional<Format> format, Executor& executor,
              Mamba& mamba)
      : checkpoint_(checkpoint),
        plan_(plan),
        names_(plan.is_gguf ? kInGguf : kInFolders),
        format_(format),
        executor_(executor),
        mamba_(mamba),
        backend_(*mamba.backend) {}

  void load() {
    const ModelInfo& info = mamba_.info;
    const std::string_view prefix =
        checkpoint_.has(text_of(names_.embedding, ".weight")) ? "" : names_.prefix;
    // transformers still reads the name that the first checkpoints had.
    const std::string older = "backbone.embedding.weight";
    const VocabularyTables tables = take_vocabulary_tables(
        checkpoint_, checkpoint_.has(older) ? older : text_of(prefix, names_.embedding, ".weight"),
        text_of(names_.head, ".weight"), plan_.may_tie_head, info, format_);
    mamba_.embedding = backend_.matrix(tables.embedding);
    mamba_.head = tables.head ? backend_.matrix(*tables.head) : mamba_.embedding;
    mamba_.layers.clear();
    for (int64_t index = 0; index < info.layers; ++index)
      mamba_.layers.push_back(layer(text_of(prefix, names_.layer, index, '.')));
    mamba_.final_norm = {vector(text_of(prefix, names_.final_norm, ".weight"), info.hidden_size), plan_.eps};
    // A policy may keep its flow head in the backbone's file.
    checkpoint_.discard_if([](const std::string& name) { return name.starts_with("flow."); });
    mamba_.info.weight_bytes = checkpoint_.packed_bytes();
  }

 private:
  DeviceMatrix matrix(const std::string& name, int64_t rows, int64_t columns, std::optional<Format> format) {
    return backend_.matrix(checkpoint_.matrices(name + ".weight", {rows}, columns, false, format).front());
  }

  Buffer vector(const std::string& name, int64_t length) {
    return backend_.constant(checkpoint_.vector(name, length));
  }

  // From [inner, rows], so that channels are innermost.
  Buffer transposed(const std::vector<float>& values, int64_t rows) {
    return backend_.constant({values.data(), {rows, mamba_.inner}, {1, rows}});
  }

  MambaLayer layer(const std::string& prefix) {
    const auto named = [&](std::string_view part) { return text_of(prefix, part); };
    const int64_t hidden = mamba_.info.hidden_size, inner = mamba_.inner, size = mamba_.state_size,
                  rank = mamba_.delta_rank, width = mamba_.conv_width;
    MambaLayer layer;
    layer.norm = {vector(named(names_.norm) + ".weight", hidden), plan_.eps};
    layer.in = matrix(named(names_.in), 2 * inner, hidden, format_);
    layer.out = matrix(named(names_.out), hidden, inner, format_);
    layer.x = matrix(named(names_.x), rank + 2 * size, inner, format_);
    // It is small, and its rows are seldom whole blocks: 48 values in Mamba-130M.
    layer.delta =
        matrix(named(names_.delta), inner, rank, format_ && is_float(*format_) ? format_ : std::nullopt);
    layer.delta_bias = vector(named(names_.delta) + ".bias", inner);
    if (plan_.has_biases) {
      layer.in_bias = vector(named(names_.in) + ".bias", 2 * inner);
      layer.out_bias = vector(named(names_.out) + ".bias", hidden);
    }
    layer.taps = transposed(checkpoint_.floats(named(names_.conv) + ".weight",
                                               plan_.is_gguf ? Dims{inner, width} : Dims{inner, 1, width}),
                            width);
    if (plan_.has_conv_bias) layer.conv_bias = vector(named(names_.conv) + ".bias", inner);

    // GGUF has A itself, and a folder the logarithm of -A.
    std::vector<float> a = checkpoint_.floats(named(names_.a), {inner, size});
    if (!plan_.is_gguf) {
      const View all(a.data(), {std::ssize(a)});
      exp(all, all, executor_);
      neg(all, all, executor_);
    }
    layer.a = transposed(a, size);
    layer.d = vector(named(names_.d), inner);
    return layer;
  }

  Checkpoint& checkpoint_;
  const MambaPlan& plan_;
  const MambaNames& names_;
  std::optional<Format> format_;
  Executor& executor_;
  Mamba& mamba_;
  Backend& backend_;
};

// Has a session's graphs built before it is used: that of a step, and that of the step after a reset.
struct RehearsedMamba final : Mamba {
  std::unique_ptr<SequenceState> start(const SessionOptions& options, Executor& executor) const override {
    std::unique_ptr<SequenceState> state = Mamba::start(options, executor);
    std::vector<float> logits(info.vocab_size);
    for (int turn = 0; turn < 2; ++turn) {
      state->run({std::array{0}}, SequenceState::Output::logits, logits, {});
      state->rewind(0);
    }
    return state;
  }
};

}  // namespace

std::shared_ptr<Mamba> new_mamba(Device device) {
  return device == Device::cuda ? std::make_shared<RehearsedMamba>() : std::make_shared<Mamba>();
}

MambaPlan read_mamba_config(const Json& values, Mamba& mamba) {
  Settings config(values);
  config.require_unused("quantization_config");
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.refuse("hidden_act", "silu");
  ModelInfo& info = mamba.info;
  info.vocab_size = config.integer("vocab_size", 1, kMaxVocabulary);
  info.hidden_size = config.integer("hidden_size", 1, kMaxWidth);
  info.layers = config.integer("num_hidden_layers", 1, kMaxLayers);
  mamba.inner = config.has("intermediate_size") ? config.integer("intermediate_size", 1, kMaxWidth)
                                                : config.integer("expand", 1, 64, 2) * info.hidden_size;
  mamba.state_size = config.integer("state_size", 1, kMaxScanState, 16);
  mamba.conv_width = config.integer("conv_kernel", 1, kMaxCausalWidth, 4);
  const int64_t usual_rank = ceil_div(info.hidden_size, 16);
  mamba.delta_rank = config.value("time_step_rank") == "auto"
                         ? usual_rank
                         : config.integer("time_step_rank", 1, kMaxWidth, usual_rank);
  return {false, static_cast<float>(config.number("layer_norm_epsilon", 1e-5)),
          config.flag("use_bias", false), config.flag("use_conv_bias", true),
          config.flag("tie_word_embeddings", true)};
}

MambaPlan read_mamba_metadata(const Json& metadata, const Checkpoint& checkpoint, Mamba& mamba) {
  Settings(metadata, "general.").require_unused("type", "model");
  Settings config(metadata, text_of(kMambaFamily, '.'));
  // FalconMamba's extra norms.
  config.require_unused("ssm.dt_b_c_rms", false);
  ModelInfo& info = mamba.info;
  info.vocab_size = config.integer("vocab_size", 1, kMaxVocabulary, checkpoint.shape("token_embd.weight")[0]);
  info.hidden_size = config.integer("embedding_length", 1, kMaxWidth);
  info.layers = config.integer("block_count", 1, kMaxLayers);
  mamba.inner = config.integer("ssm.inner_size", 1, kMaxWidth);
  mamba.state_size = config.integer("ssm.state_size", 1, kMaxScanState);
  mamba.conv_width = config.integer("ssm.conv_kernel", 1, kMaxCausalWidth);
  mamba.delta_rank = config.integer("ssm.time_step_rank", 1, kMaxWidth);
  const auto eps = static_cast<float>(config.number("attention.layer_norm_rms_epsilon"));
  // The converter writes these only because llama.cpp asks every model for them.
  for (const char* key : {"context_length", "feed_forward_length", "attention.head_count"}) config.value(key);
  config.require_all_read();
  return {true, eps, false, true, true};
}

void load_mamba(Checkpoint& checkpoint, const MambaPlan& plan, const ModelOptions& options,
                Executor& executor, Mamba& mamba) {
  const Format format = options.weights.value_or(Format::f32);
  require(options.device == Device::cpu || format == Format::f32 || format == Format::bf16,
          "weights: ", name(format), " on cuda; expected f32 or bf16");
  mamba.info.family = kMambaFamily;
  mamba.info.trained_context = std::numeric_limits<int64_t>::max();
  mamba.backend = open_backend(options.device, options.precision, executor);
  load_onto(mamba.backend, options.device, mamba.arena, checkpoint,
            [&](Checkpoint& stored) { MambaLoader(stored, plan, options.weights, executor, mamba).load(); });
}

}  // namespace kernlet
