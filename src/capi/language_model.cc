#include "kernlet/language_model.h"

#include "capi/boundary.h"
#include "kernlet/sampler.h"
#include "models/sequence_state.h"

using namespace kernlet;
using namespace kernlet::capi;

struct kernlet_language_model {
  LanguageModel value;
};

struct kernlet_session {
  Session value;
};

struct kernlet_sampler {
  Sampler value;
};

namespace {

// It captures one pointer, which a std::function holds without allocating.
Progress progress_of(const kernlet_progress* progress) {
  if (progress == nullptr || progress->report == nullptr) return {};
  return [progress](double done) {
    if (!progress->report(progress->context, done)) throw Cancelled();
  };
}

}  // namespace

kernlet_status kernlet_language_model_new(const char* source, const kernlet_model_options* options,
                                          const kernlet_progress* progress, kernlet_executor* executor,
                                          kernlet_language_model** model) {
  return create(model, [&] {
    const auto [weights, precision, device] = or_defaults(options);
    return LanguageModel(
        path_of(source),
        {format_of(weights), precision_of(precision), progress_of(progress), device_of(device)},
        executor_of(executor));
  });
}

void kernlet_language_model_free(kernlet_language_model* model) { delete model; }

kernlet_status kernlet_language_model_info(const kernlet_language_model* model, kernlet_model_info* info) {
  return guarded([&] {
    const ModelInfo& own = given("model", model).value.info();
    given("info", info) = {own.family.c_str(), own.vocab_size,      own.hidden_size,
                           own.layers,         own.trained_context, own.weight_bytes};
  });
}

kernlet_status kernlet_language_model_step(const kernlet_language_model* model,
                                           kernlet_session* const* sessions, const int32_t* ids,
                                           int64_t count, float* logits, int64_t logits_count) {
  return guarded([&] {
    require(count <= kMaxSteppedSessions, "step: ", count, " sessions; expected 1 to ", kMaxSteppedSessions);
    Session* held[kMaxSteppedSessions];
    Session** end = held;
    for (kernlet_session* session : array_of("sessions", sessions, count))
      *end++ = &given("a session", session).value;
    given("model", model)
        .value.step({held, end}, array_of("ids", ids, count), array_of("logits", logits, logits_count));
  });
}

kernlet_status kernlet_session_new(const kernlet_language_model* model, int64_t context, const char* kv,
                                   kernlet_executor* executor, kernlet_session** session) {
  return create(session, [&] {
    return given("model", model)
        .value.session({unless_zero(context), kv != nullptr ? parse_kv_type(kv) : SessionOptions().kv},
                       executor_of(executor));
  });
}

void kernlet_session_free(kernlet_session* session) { delete session; }

kernlet_status kernlet_session_feed(kernlet_session* session, const int32_t* ids, int64_t count,
                                    float* logits, int64_t logits_count, const kernlet_progress* progress) {
  return guarded([&] {
    given("session", session)
        .value.feed(array_of("ids", ids, count), array_of("logits", logits, logits_count),
                    progress_of(progress));
  });
}

kernlet_status kernlet_session_hidden(kernlet_session* session, const int32_t* ids, int64_t count,
                                      float* states, int64_t states_count, const kernlet_progress* progress) {
  return guarded([&] {
    given("session", session)
        .value.hidden(array_of("ids", ids, count), array_of("states", states, states_count),
                      progress_of(progress));
  });
}

kernlet_status kernlet_session_hidden_from_embeddings(kernlet_session* session,
                                                      const kernlet_view* embeddings, float* states,
                                                      int64_t states_count,
                                                      const kernlet_progress* progress) {
  return guarded([&] {
    given("session", session)
        .value.hidden(view_of("embeddings", embeddings), array_of("states", states, states_count),
                      progress_of(progress));
  });
}

kernlet_status kernlet_session_context(const kernlet_session* session, int64_t* context) {
  return guarded([&] { given("context", context) = given("session", session).value.context(); });
}

kernlet_status kernlet_session_position(const kernlet_session* session, int64_t* position) {
  return guarded([&] { given("position", position) = given("session", session).value.position(); });
}

kernlet_status kernlet_session_rewind(kernlet_session* session, int64_t position) {
  return guarded([&] { given("session", session).value.rewind(position); });
}

kernlet_status kernlet_sampler_new(int64_t vocab_size, const kernlet_sampling_options* options,
                                   kernlet_sampler** sampler) {
  return create(sampler, [&] {
    const auto [temperature, top_k, top_p, seed] = or_defaults(options);
    return Sampler(vocab_size, {temperature, unless_zero(top_k), unless_zero(top_p), seed});
  });
}

void kernlet_sampler_free(kernlet_sampler* sampler) { delete sampler; }

kernlet_status kernlet_sampler_sample(kernlet_sampler* sampler, const float* logits, int64_t count,
                                      int32_t* id) {
  return guarded([&] {
    int32_t& chosen = given("id", id);
    chosen = given("sampler", sampler).value.sample(array_of("logits", logits, count));
  });
}
