// The decoder beside the same model written with the public kernels, one step at a time.

#include <numeric>

#include "kernels/quant/format.h"
#include "kernlet/kernels.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace kernlet {
namespace {

Floats unfused_logits(const Decoder& model, std::span<const int32_t> ids) {
  const int64_t tokens = std::ssize(ids);
  const auto rows = [&](Floats& x) { return View(x.data(), {tokens, std::ssize(x) / tokens}); };
  const auto heads = [&](Floats& x) {
    return View(x.data(), {tokens, std::ssize(x) / tokens / model.head_dim, model.head_dim});
  };
  const auto vector = [](const Floats& x) { return ConstView(x.data(), {std::ssize(x)}); };
  const auto dense = [](const Floats& x, const Dense& layer) {
    return product(x, layer.weights, default_executor(), layer.bias);
  };
  const auto normalized = [&](Floats x, const Norm& norm) {
    if (model.norm == NormKind::rms) rms_norm(rows(x), vector(norm.weight), {model.eps}, rows(x));
    if (model.norm == NormKind::layer)
      layer_norm(rows(x), vector(norm.weight), vector(norm.bias), {model.eps}, rows(x));
    return x;
  };

  Floats x(tokens * model.info.hidden_size);
  const auto add_to_x = [&](Floats y) { add(rows(x), rows(y), rows(x)); };
  embedding(ids, model.embedding, rows(x));
  if (model.positions.rows() > 0) {
    std::vector<int32_t> positions(tokens);
    std::iota(positions.begin(), positions.end(), 0);
    Floats learned(x.size());
    embedding(positions, model.positions, rows(learned));
    add_to_x(learned);
  }
  for (const DecoderLayer& layer : model.layers) {
    Floats input = normalized(x, layer.attention_norm);
    Floats q = dense(input, layer.query), k = dense(input, layer.key), v = dense(input, layer.value);
    if (layer.rotates) {
      rms_norm(heads(q), vector(layer.query_norm.weight), {model.eps}, heads(q));
      rms_norm(heads(k), vector(layer.key_norm.weight), {model.eps}, heads(k));
      for (Floats* turned : {&q, &k})
        rope(heads(*turned), model.rope_frequencies, 0, model.pairing, heads(*turned));
    }
    KvCache cache({model.kv_heads, model.head_dim, tokens});
    cache.append(heads(k), heads(v));
    std::vector<std::byte> workspace(cached_attention_workspace_bytes(cache.shape(), model.heads, 1));
    cached_attention(heads(q), cache, {{}, layer.window}, heads(q), workspace);
    add_to_x(dense(q, layer.output));

    input = normalized(x, layer.ffn_norm);
    Floats up = dense(input, layer.ffn.up);
    if (layer.ffn.gate.weights.rows() > 0) {
      Floats gate = dense(input, layer.ffn.gate);
      gated_activation(rows(gate), rows(up), model.activation, rows(up));
    } else {
      gelu_tanh(rows(up), rows(up));
    }
    add_to_x(dense(up, layer.ffn.down));
  }
  return product(normalized(x, model.final_norm), model.head);
}

TEST(Fusion, ChangesNoBit) {
  for (const DecoderKind kind : {DecoderKind::classic, DecoderKind::gated}) {
    for (const auto& formats : {weight_formats(), std::vector{Format::q4_0}}) {
      const auto model = random_decoder(kind, formats);
      for (const int64_t tokens : {1, 27}) {
        const std::vector<int32_t> ids = random_ids(*model, tokens);
        on_every_target([&] {
          DecoderState state(model, {}, default_executor());
          EXPECT_EQ(feed(state, *model, ids), unfused_logits(*model, ids));
        });
      }
    }
  }
}

TEST(Fusion, ADecodedLayerTakesFourDispatches) {
  // In f32 every projection is large enough for a team, and nothing else is.
  const auto model = random_decoder(DecoderKind::gated, {Format::f32});
  LentExecutor executor(2);
  DecoderState state(model, {}, executor);
  Floats hidden(256);
  state.run({std::vector{1}}, DecoderState::Output::hidden, hidden, {});
  EXPECT_EQ(executor.teams.size(), 4 * model->layers.size());
}

}  // namespace
}  // namespace kernlet
