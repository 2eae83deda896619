// One build writes its logits to the file that KERNLET_WRITE_LOGITS names. Another, for another architecture
// or by another compiler, must find its own in KERNLET_EXPECTED_LOGITS.

#include <bit>
#include <cmath>
#include <fstream>
#include <map>

#include "core/require.h"
#include "kernels/quant/format.h"
#include "support/policy_files.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace kernlet {
namespace {

using Bits = std::vector<uint32_t>;
using Runs = std::map<std::string, Bits>;

Bits bits_of(const Floats& logits) {
  Bits bits;
  for (const float logit : logits) bits.push_back(std::bit_cast<uint32_t>(logit));
  EXPECT_TRUE(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }));
  EXPECT_GT(std::ranges::max(logits), std::ranges::min(logits));
  return bits;
}

// A prompt in tiles, then a few tokens that stream, then one alone.
Bits decoder_logits(const std::shared_ptr<Decoder>& model, KvType kv, int64_t prompt) {
  const std::vector<int32_t> ids = random_ids(*model, prompt + 4);
  DecoderState state(model, {{}, kv}, default_executor());
  Floats all;
  for (std::span<const int32_t> left = ids; const int64_t count : {prompt, int64_t{3}, int64_t{1}}) {
    const Floats part = feed(state, *model, left.first(count));
    all.insert(all.end(), part.begin(), part.end());
    left = left.subspan(count);
  }
  return bits_of(all);
}

Runs run_every_model() {
  const std::pair<KvType, const char*> caches[] = {
      {KvType::f32, "f32"}, {KvType::f16, "f16"}, {KvType::int8, "int8"}};
  Runs runs;
  for (const Format format : weight_formats()) {
    const auto model = random_decoder(DecoderKind::gated, {format});
    for (const auto& [kv, kv_name] : caches)
      runs[text_of("decoder/", name(format), "/kv-", kv_name)] = decoder_logits(model, kv, 25);
  }
  // These pass a chunk of keys.
  for (int index = 0; const DecoderKind kind : kDecoderKinds) {
    const auto& [kv, kv_name] = caches[index % 3];
    runs[text_of("kind-", index++, "/kv-", kv_name)] =
        decoder_logits(random_decoder(kind, weight_formats()), kv, 131);
  }
  const CheckpointFolder folder = mamba_with_flow_head();
  for (const Format format : {Format::f32, Format::f16, Format::bf16, Format::q8_0}) {
    ModelOptions options;
    options.weights = format;
    const LanguageModel mamba(folder.path, options);
    runs[text_of("mamba/", name(format))] = bits_of(logits_in_chunks(mamba.session({}), mamba_ids(41), 40));
  }
  return runs;
}

TEST(Logits, HaveTheSameBitsOnEveryArchitectureAndTunedVariant) {
  const char* written = std::getenv("KERNLET_WRITE_LOGITS");
  const char* given = std::getenv("KERNLET_EXPECTED_LOGITS");
  if (available_isas().back() == "portable") GTEST_SKIP() << "`portable` has bits of its own";
  Runs expected;
  if (given != nullptr) expected = Json::parse(std::ifstream(given)).get<Runs>();
  on_every_target([&] {
    if (isa() == "portable") return;
    const Runs runs = run_every_model();
    if (given == nullptr && expected.empty()) expected = runs;
    ASSERT_EQ(runs.size(), expected.size());
    for (const auto& [run, bits] : runs) EXPECT_TRUE(bits == expected[run]) << run;
  });
  if (written != nullptr) {
    EXPECT_TRUE((std::ofstream(written) << Json(expected)).flush()) << written;
  }
}

}  // namespace
}  // namespace kernlet
