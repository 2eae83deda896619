#include <cmath>

#include "core/target.h"
#include "kernels/quant/format.h"
#include "support/random_decoder.h"
#include "support/targets.h"

namespace kernlet {
namespace {

struct Variant {
  const char* name;
  DecoderKind kind;
  KvType kv;
};

class DecoderBits : public testing::TestWithParam<Variant> {};

INSTANTIATE_TEST_SUITE_P(Kinds, DecoderBits,
                         testing::Values(Variant{"classic_f32", DecoderKind::classic, KvType::f32},
                                         Variant{"gated_f16", DecoderKind::gated, KvType::f16},
                                         Variant{"gated_int8", DecoderKind::gated, KvType::int8},
                                         Variant{"post_norms", DecoderKind::post_norms, KvType::f16},
                                         Variant{"experts", DecoderKind::experts, KvType::f16}),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(DecoderBits, DoNotDependOnThreadsBatchingOrTheTunedTarget) {
  const auto model = random_decoder(GetParam().kind, weight_formats());
  // Longer than one of the decoder's own batches, and than two chunks of keys.
  const std::vector<int32_t> ids = random_ids(*model, 280);
  const auto logits = [&](int threads, size_t batch) {
    ThreadPool pool(threads);
    DecoderState state(model, {{}, GetParam().kv}, pool);
    Floats all;
    for (size_t first = 0; first < ids.size(); first += batch) {
      const Floats part =
          feed(state, *model, std::span(ids).subspan(first, std::min(batch, ids.size() - first)));
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  };
  Floats tuned;
  on_every_target([&] {
    const Floats expected = logits(1, ids.size());
    ASSERT_TRUE(
        std::all_of(expected.begin(), expected.end(), [](float logit) { return std::isfinite(logit); }));
    EXPECT_EQ(logits(2, 1), expected);
    EXPECT_EQ(logits(3, 17), expected);
    EXPECT_EQ(logits(8, 33), expected);
    if (isa() == "portable") return;
    if (tuned.empty()) tuned = expected;
    EXPECT_EQ(expected, tuned);
  });
}

TEST_P(DecoderBits, AreTheSameForSequencesThatStepTogetherAndAlone) {
  const auto model = random_decoder(GetParam().kind, weight_formats());
  const std::vector<int32_t> ids = random_ids(*model, 200);
  for (const int threads : {1, 2, 4}) {
    ThreadPool pool(threads);
    // The first leads, and has room for fewer tokens than there are sequences.
    std::vector<std::unique_ptr<DecoderState>> owned;
    std::vector<SequenceState*> sequences;
    Floats expected;
    for (const int64_t length : {1, 140, 0, 17, 64, 3}) {
      owned.push_back(std::make_unique<DecoderState>(model, SessionOptions{length + 4, GetParam().kv}, pool));
      DecoderState& state = *owned.back();
      if (length > 0) feed(state, *model, std::span(ids).last(length));
      const Floats alone = feed(state, *model, {&ids[sequences.size()], 1});
      expected.insert(expected.end(), alone.begin(), alone.end());
      state.rewind(length);
      sequences.push_back(&state);
    }
    Floats together(expected.size());
    sequences[0]->step(sequences, std::span(ids).first(sequences.size()), together);
    EXPECT_EQ(together, expected);
    EXPECT_EQ(sequences[1]->position(), 141);
  }
}

TEST(Experts, OneThatNoTokenChoosesIsNotRead) {
  const auto model = random_decoder(DecoderKind::experts, {Format::q8_0});
  const std::vector<int32_t> ids = random_ids(*model, 9);
  // Equal scores choose the first three.
  const Floats zeros(size_t{5} * 256);
  for (DecoderLayer& layer : model->layers) layer.router = Weights(ConstView(zeros.data(), {5, 256}));
  DecoderState state(model, {}, default_executor());
  const Floats expected = feed(state, *model, ids);
  const Floats nans(size_t{256} * 256, NAN);
  const Weights poison(ConstView(nans.data(), {256, 256}));
  for (const int expert : {4, 3, 2}) {
    model->layers[0].experts[expert].down.weights = poison;
    DecoderState poisoned(model, {}, default_executor());
    EXPECT_EQ(feed(poisoned, *model, ids) == expected, expert >= 3);
  }
}

class Decoding : public testing::Test {
 protected:
  Floats last_logits(std::span<const int32_t> fed, const Progress& progress = {}) {
    Floats logits(model->info.vocab_size);
    state.run({fed}, DecoderState::Output::logits, logits, progress);
    return logits;
  }

  std::shared_ptr<Decoder> model = random_decoder(DecoderKind::gated, {Format::q8_0});
  std::vector<int32_t> ids = random_ids(*model, 270);
  ThreadPool pool{2};
  DecoderState state{model, {300}, pool};
};

TEST_F(Decoding, TheLastLogitsAloneAreThoseOfAll) {
  const Floats all = feed(state, *model, ids);
  state.rewind(0);
  pool.resize(5);
  EXPECT_EQ(last_logits(ids), Floats(all.end() - model->info.vocab_size, all.end()));
  EXPECT_EQ(last_path(),
            "linear/q8_0/" + target_in_path() + (streams_best_unaided() ? "/stream-unaided" : "/stream"));
}

TEST_F(Decoding, AFailedOrCancelledFeedLeavesNoTrace) {
  const std::span<const int32_t> start = std::span(ids).first(5), next = std::span(ids).subspan(5, 3);
  last_logits(start);
  const Floats expected = last_logits(next);
  state.rewind(5);

  EXPECT_REFUSED(last_logits(std::vector{1, 100}), "token id 100 is out of range; expected 0 to 99");
  EXPECT_REFUSED(last_logits(std::vector{-1}), "token id -1");
  EXPECT_REFUSED(last_logits({}), "no tokens");
  EXPECT_REFUSED(last_logits(std::vector<int32_t>(296)), "the context is full: it holds 5 of 300");
  EXPECT_REFUSED(last_logits(ids,
                             [](double done) {
                               if (done > 0.98) throw Error("cancelled");
                             }),
                 "cancelled");
  EXPECT_REFUSED(state.rewind(6), "position 6; expected 0 to 5");
  EXPECT_EQ(state.position(), 5);
  EXPECT_EQ(last_logits(next), expected);
}

}  // namespace
}  // namespace kernlet
