#include <numeric>

#include "loaders/decoder_config.h"
#include "loaders/vocabulary_tables.h"

namespace kernlet {
namespace {

class WeightLoader {
 public:
  WeightLoader(Checkpoint& checkpoint, const WeightPlan& plan, std::optional<Format> format, Decoder& decoder)
      : checkpoint_(checkpoint),
        plan_(plan),
        names_(plan.names),
        format_(format),
        decoder_(decoder),
        prefix_(checkpoint.has(text_of(names_.embedding, ".weight")) ? "" : names_.prefix) {}

  void load() {
    const ModelInfo& info = decoder_.info;
    const VocabularyTables tables =
        take_vocabulary_tables(checkpoint_, text_of(prefix_, names_.embedding, ".weight"),
                               text_of(names_.head, ".weight"), plan_.may_tie_head, info, format_);
    decoder_.embedding = tables.embedding;
    decoder_.head = tables.head.value_or(tables.embedding);
    if (plan_.family.classic) {
      const std::string name = text_of(prefix_, names_.positions, ".weight");
      decoder_.positions =
          checkpoint_.matrices(name, {info.trained_context}, info.hidden_size, false, std::nullopt).front();
    }
    for (int64_t index = 0; index < info.layers; ++index)
      load_layer(text_of(prefix_, names_.layer, index, '.'), decoder_.layers[index]);
    decoder_.final_norm = norm(text_of(prefix_, names_.final_norm), info.hidden_size);
    decoder_.info.weight_bytes = checkpoint_.packed_bytes();
  }

 private:
  Norm norm(const std::string& name, int64_t length) {
    std::vector<float> weight = checkpoint_.vector(name + ".weight", length);
    for (float& value : weight) value += plan_.norm_offset;
    return {std::move(weight),
            plan_.family.classic ? checkpoint_.vector(name + ".bias", length) : std::vector<float>()};
  }

  // One stored matrix and its bias, cut into `targets` of `rows` each.
  void dense(const std::string& name, std::initializer_list<Dense*> targets, const std::vector<int64_t>& rows,
             int64_t columns, Presence bias) {
    const std::vector<Weights> parts =
        checkpoint_.matrices(name + ".weight", rows, columns, names_.transposed, format_);
    std::vector<float> biases;
    if (bias == Presence::present || (bias == Presence::if_stored && checkpoint_.has(name + ".bias"))) {
      biases = checkpoint_.vector(name + ".bias", std::accumulate(rows.begin(), rows.end(), int64_t{0}));
    }
    auto part = parts.begin();
    int64_t first = 0;
    for (Dense* target : targets) {
      target->weights = *part++;
      const int64_t end = first + target->weights.rows();
      if (!biases.empty()) target->bias.assign(biases.begin() + first, biases.begin() + end);
      first = end;
    }
  }

  void load_layer(const std::string& prefix, DecoderLayer& layer) {
    const auto named = [&](std::string_view part) { return text_of(prefix, part); };
    const int64_t hidden = decoder_.info.hidden_size, ffn = decoder_.ffn;
    const int64_t queries = decoder_.heads * decoder_.head_dim, keys = decoder_.kv_heads * decoder_.head_dim;

    layer.attention_norm = norm(named(names_.attention_norm), hidden);
    if (names_.query.empty() || checkpoint_.has(named(names_.qkv) + ".weight")) {
      dense(named(names_.qkv), {&layer.query, &layer.key, &layer.value}, {queries, keys, keys}, hidden,
            plan_.qkv_bias);
    } else {
      dense(named(names_.query), {&layer.query}, {queries}, hidden, plan_.qkv_bias);
      dense(named(names_.key), {&layer.key}, {keys}, hidden, plan_.qkv_bias);
      dense(named(names_.value), {&layer.value}, {keys}, hidden, plan_.qkv_bias);
    }
    if (plan_.family.query_key_norms != QueryKeyNorms::none) {
      const bool by_head = plan_.family.query_key_norms == QueryKeyNorms::each_head;
      layer.query_norm = norm(named(names_.query_norm), by_head ? decoder_.head_dim : queries);
      layer.key_norm = norm(named(names_.key_norm), by_head ? decoder_.head_dim : keys);
    }
    dense(named(names_.output), {&layer.output}, {hidden}, queries, plan_.output_bias);

    layer.ffn_norm = norm(named(plan_.family.gemma ? names_.ffn_pre_norm : names_.ffn_norm), hidden);
    if (plan_.family.gemma) {
      layer.attention_post_norm = norm(named(names_.attention_post_norm), hidden);
      layer.ffn_post_norm = norm(named(names_.ffn_post_norm), hidden);
    }
    if (decoder_.experts > 0) {
      load_experts(checkpoint_, prefix, decoder_, format_, layer);
    } else {
      if (!plan_.family.classic) dense(named(names_.gate), {&layer.ffn.gate}, {ffn}, hidden, plan_.ffn_bias);
      dense(named(names_.up), {&layer.ffn.up}, {ffn}, hidden, plan_.ffn_bias);
      dense(named(names_.down), {&layer.ffn.down}, {hidden}, ffn, plan_.ffn_bias);
    }

    // Older versions of transformers saved these constants beside the weights.
    for (const char* constant : {"attn.bias", "attn.masked_bias", "self_attn.rotary_emb.inv_freq"})
      checkpoint_.discard(named(constant));
  }

  Checkpoint& checkpoint_;
  const WeightPlan& plan_;
  const TensorNames& names_;
  std::optional<Format> format_;
  Decoder& decoder_;
  std::string_view prefix_;
};

}  // namespace

void load_decoder(Checkpoint& checkpoint, const WeightPlan& plan, std::optional<Format> format,
                  Decoder& decoder) {
  checkpoint.load_with([&](Checkpoint& stored) { WeightLoader(stored, plan, format, decoder).load(); });
}

}  // namespace kernlet
