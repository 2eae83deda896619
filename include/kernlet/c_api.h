#ifndef KERNLET_C_API_H
#define KERNLET_C_API_H

/* Kernlet for C99, and for any language that can call it.
 *
 * Each function is the C++ one of the same name, whose header says what it computes. These hold throughout:
 *
 * - A function that can fail returns a status, and kernlet_last_error() then has the message. It never
 * aborts, and no exception leaves it.
 * - A handle comes from a function that takes its address last, and is NULL if that fails. Its *_free takes
 * NULL too. Handles may be freed in any order, except that an executor must outlive those that were given it.
 * - Choices are strings, as in Python: "q8_0", "fast", "cuda". NULL is the default, as it is for options, for
 *   progress and for the executor. Options that are all zero are the defaults too.
 * - Paths are UTF-8. Counts are of elements, unless their names say bytes.
 * - No struct here will change. New options will come with new functions.
 */

#include <stdbool.h>
#include <stdint.h>

#include "kernlet/export.h"
#include "kernlet/version.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

typedef enum kernlet_status {
  KERNLET_OK = 0,
  /* A bad argument, a bad file, or a device that failed: kernlet::Error. */
  KERNLET_ERROR = 1,
  KERNLET_OUT_OF_MEMORY = 2,
  /* A progress function asked for it. */
  KERNLET_CANCELLED = 3,
  /* A fault in Kernlet itself. */
  KERNLET_INTERNAL_ERROR = 4
} kernlet_status;

/* Of the last call that failed on this thread, or "". It lasts until another does. */
KERNLET_API const char* kernlet_last_error(void);

/* The library's, where KERNLET_VERSION is the header's. */
KERNLET_API const char* kernlet_version(void);

/* ---- The machine ---- */

/* The string lasts for ever. */
KERNLET_API kernlet_status kernlet_isa(const char** isa);
KERNLET_API kernlet_status kernlet_set_max_isa(const char* ceiling);
/* The string lasts until this thread asks again. */
KERNLET_API kernlet_status kernlet_last_path(const char** path);
KERNLET_API kernlet_status kernlet_threads(int* count);
KERNLET_API kernlet_status kernlet_set_threads(int count);

typedef struct kernlet_executor kernlet_executor;

typedef void (*kernlet_task)(const void* context, int index);
/* Calls task(context, 0) to task(context, count - 1), on any threads, and returns when all are done.
 * It is entered from as many threads at once as use the executor. */
typedef void (*kernlet_run)(void* pool, int count, kernlet_task task, const void* context);

/* A pool apart from the process's. */
KERNLET_API kernlet_status kernlet_executor_new(int threads, kernlet_executor** executor);
/* A pool of your own, which can run `width` tasks at once. */
KERNLET_API kernlet_status kernlet_executor_lend(int width, kernlet_run run, void* pool,
                                                 kernlet_executor** executor);
KERNLET_API void kernlet_executor_free(kernlet_executor* executor);

/* ---- Arrays ---- */

typedef enum kernlet_dtype {
  KERNLET_F32 = 0,
  KERNLET_F16 = 1,
  KERNLET_BF16 = 2,
  KERNLET_F64 = 3,
  KERNLET_I8 = 4,
  KERNLET_U8 = 5,
  KERNLET_I32 = 6,
  KERNLET_I64 = 7,
  KERNLET_BOOL = 8
} kernlet_dtype;

/* Someone else's array. An input's data is never written. An optional argument is left out with NULL. */
typedef struct kernlet_view {
  void* data;
  int32_t dtype; /* a kernlet_dtype */
  int32_t rank;  /* up to 8 */
  const int64_t* shape;
  const int64_t* strides; /* in elements; NULL for row-major */
} kernlet_view;

/* Scratch memory lent to one call, at any alignment. Kernels never allocate. */
typedef struct kernlet_workspace {
  void* data;
  int64_t bytes;
} kernlet_workspace;

/* ---- Matrix products: kernlet/matmul.h ---- */

KERNLET_API kernlet_status kernlet_matmul_workspace_bytes(int threads, int64_t* bytes);
KERNLET_API kernlet_status kernlet_matmul(const kernlet_view* a, const kernlet_view* b,
                                          const kernlet_view* out, kernlet_workspace workspace,
                                          kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_gemm(const kernlet_view* a, const kernlet_view* b, const kernlet_view* c,
                                        double alpha, double beta, const kernlet_view* out,
                                        kernlet_workspace workspace, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_matmul_integer(const kernlet_view* a, const kernlet_view* b,
                                                  const kernlet_view* a_zero_point,
                                                  const kernlet_view* b_zero_point, const kernlet_view* out,
                                                  kernlet_workspace workspace, kernlet_executor* executor);

/* ---- Packed weights: kernlet/linear.h ---- */

typedef struct kernlet_weights kernlet_weights;

KERNLET_API kernlet_status kernlet_weights_new(const kernlet_view* matrix, const char* format,
                                               kernlet_executor* executor, kernlet_weights** weights);
KERNLET_API kernlet_status kernlet_weights_from_blocks(const void* blocks, int64_t bytes, const char* format,
                                                       int64_t rows, int64_t columns,
                                                       kernlet_executor* executor, kernlet_weights** weights);
KERNLET_API void kernlet_weights_free(kernlet_weights* weights);

KERNLET_API kernlet_status kernlet_linear_workspace_bytes(const kernlet_weights* weights, int64_t tokens,
                                                          int threads, int64_t* bytes);
KERNLET_API kernlet_status kernlet_linear(const kernlet_view* x, const kernlet_weights* weights,
                                          const kernlet_view* bias, const kernlet_view* out,
                                          kernlet_workspace workspace, const char* precision,
                                          kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_embedding(const int32_t* ids, int64_t count, const kernlet_weights* table,
                                             const kernlet_view* out, kernlet_executor* executor);

/* ---- Attention: kernlet/attention.h ---- */

typedef struct kernlet_attention_options {
  const kernlet_view* mask;
  bool causal;
  const int64_t* causal_offset;
  const float* scale;
  float softcap;
  int64_t window; /* 0 for none */
  const kernlet_view* lengths;
} kernlet_attention_options;

KERNLET_API kernlet_status kernlet_attention_workspace_bytes(int64_t key_width, int64_t value_width,
                                                             int threads, int64_t* bytes);
KERNLET_API kernlet_status kernlet_attention(const kernlet_view* q, const kernlet_view* k,
                                             const kernlet_view* v, const kernlet_attention_options* options,
                                             const kernlet_view* out, kernlet_workspace workspace,
                                             kernlet_executor* executor);

/* ---- Rows: kernlet/reduce.h and kernlet/norm.h. The norms are over the last axis. ---- */

KERNLET_API kernlet_status kernlet_softmax(const kernlet_view* x, int axis, const kernlet_view* out,
                                           kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_log_softmax(const kernlet_view* x, int axis, const kernlet_view* out,
                                               kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_sum(const kernlet_view* x, const int* axes, int64_t count,
                                       const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_rms_norm(const kernlet_view* x, const kernlet_view* weight, double eps,
                                            const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_layer_norm(const kernlet_view* x, const kernlet_view* weight,
                                              const kernlet_view* bias, double eps, const kernlet_view* out,
                                              kernlet_executor* executor);

/* ---- Elements: kernlet/elementwise.h and kernlet/copy.h ---- */

KERNLET_API kernlet_status kernlet_exp(const kernlet_view* x, const kernlet_view* out,
                                       kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_log(const kernlet_view* x, const kernlet_view* out,
                                       kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_tanh(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_erf(const kernlet_view* x, const kernlet_view* out,
                                       kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_sigmoid(const kernlet_view* x, const kernlet_view* out,
                                           kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_silu(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_softplus(const kernlet_view* x, const kernlet_view* out,
                                            kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_mish(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_gelu(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_gelu_tanh(const kernlet_view* x, const kernlet_view* out,
                                             kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_relu(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_abs(const kernlet_view* x, const kernlet_view* out,
                                       kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_cast(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_copy(const kernlet_view* x, const kernlet_view* out,
                                        kernlet_executor* executor);

KERNLET_API kernlet_status kernlet_add(const kernlet_view* a, const kernlet_view* b, const kernlet_view* out,
                                       kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_subtract(const kernlet_view* a, const kernlet_view* b,
                                            const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_multiply(const kernlet_view* a, const kernlet_view* b,
                                            const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_divide(const kernlet_view* a, const kernlet_view* b,
                                          const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_power(const kernlet_view* a, const kernlet_view* b,
                                         const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_minimum(const kernlet_view* a, const kernlet_view* b,
                                           const kernlet_view* out, kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_maximum(const kernlet_view* a, const kernlet_view* b,
                                           const kernlet_view* out, kernlet_executor* executor);

/* ---- Convolution and the scan: kernlet/conv.h and kernlet/scan.h ---- */

typedef struct kernlet_conv_weights kernlet_conv_weights;

/* For no stride, dilation or padding, it is {1, 1, 0, 0}. */
typedef struct kernlet_window_axis {
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
} kernlet_window_axis;

/* `format` is "f32", "bf16" or "int8". By default bf16 stays so, and all else is f32. */
KERNLET_API kernlet_status kernlet_conv_weights_new(const kernlet_view* weight, int64_t groups,
                                                    bool transposed, const char* format,
                                                    kernlet_executor* executor,
                                                    kernlet_conv_weights** weights);
KERNLET_API void kernlet_conv_weights_free(kernlet_conv_weights* weights);

/* `axes` has one for each axis of the kernel. Of `x`, the first function reads only the shape. */
KERNLET_API kernlet_status kernlet_conv_workspace_bytes(const kernlet_view* x,
                                                        const kernlet_conv_weights* weights,
                                                        const kernlet_window_axis* axes, int threads,
                                                        int64_t* bytes);
KERNLET_API kernlet_status kernlet_conv1d(const kernlet_view* x, const kernlet_conv_weights* weights,
                                          const kernlet_view* bias, const kernlet_window_axis* axes,
                                          const kernlet_view* out, kernlet_workspace workspace,
                                          kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_conv_transpose1d(const kernlet_view* x,
                                                    const kernlet_conv_weights* weights,
                                                    const kernlet_view* bias, const kernlet_window_axis* axes,
                                                    const kernlet_view* out, kernlet_workspace workspace,
                                                    kernlet_executor* executor);
KERNLET_API kernlet_status kernlet_conv2d(const kernlet_view* x, const kernlet_conv_weights* weights,
                                          const kernlet_view* bias, const kernlet_window_axis* axes,
                                          const kernlet_view* out, kernlet_workspace workspace,
                                          kernlet_executor* executor);

KERNLET_API kernlet_status kernlet_selective_scan(const kernlet_view* u, const kernlet_view* delta,
                                                  const kernlet_view* a, const kernlet_view* b,
                                                  const kernlet_view* c, const kernlet_view* d,
                                                  const kernlet_view* state, const kernlet_view* out,
                                                  kernlet_executor* executor);

/* ---- Language models, in token ids: kernlet/language_model.h and kernlet/sampler.h ---- */

typedef struct kernlet_language_model kernlet_language_model;
typedef struct kernlet_session kernlet_session;
typedef struct kernlet_sampler kernlet_sampler;

/* `report` is called now and then on the calling thread, with the share that is done. False cancels the work.
 */
typedef struct kernlet_progress {
  bool (*report)(void* context, double done);
  void* context;
} kernlet_progress;

typedef struct kernlet_model_options {
  const char* weights;   /* "q8_0", "q4_0", "f32", "f16" or "bf16"; by default as stored */
  const char* precision; /* "exact" or "fast" */
  const char* device;    /* "cpu" or "cuda" */
} kernlet_model_options;

typedef struct kernlet_model_info {
  const char* family; /* lasts as long as the model */
  int64_t vocab_size;
  int64_t hidden_size;
  int64_t layers;
  int64_t trained_context;
  int64_t weight_bytes;
} kernlet_model_info;

KERNLET_API kernlet_status kernlet_language_model_new(const char* source,
                                                      const kernlet_model_options* options,
                                                      const kernlet_progress* progress,
                                                      kernlet_executor* executor,
                                                      kernlet_language_model** model);
KERNLET_API void kernlet_language_model_free(kernlet_language_model* model);
KERNLET_API kernlet_status kernlet_language_model_info(const kernlet_language_model* model,
                                                       kernlet_model_info* info);
/* `sessions` and `ids` each have `count`. */
KERNLET_API kernlet_status kernlet_language_model_step(const kernlet_language_model* model,
                                                       kernlet_session* const* sessions, const int32_t* ids,
                                                       int64_t count, float* logits, int64_t logits_count);

/* A `context` of 0 is the default. `kv` is "f16", "f32" or "int8". */
KERNLET_API kernlet_status kernlet_session_new(const kernlet_language_model* model, int64_t context,
                                               const char* kv, kernlet_executor* executor,
                                               kernlet_session** session);
KERNLET_API void kernlet_session_free(kernlet_session* session);
/* The count of the results says for how many of the last tokens they are wanted. */
KERNLET_API kernlet_status kernlet_session_feed(kernlet_session* session, const int32_t* ids, int64_t count,
                                                float* logits, int64_t logits_count,
                                                const kernlet_progress* progress);
KERNLET_API kernlet_status kernlet_session_hidden(kernlet_session* session, const int32_t* ids, int64_t count,
                                                  float* states, int64_t states_count,
                                                  const kernlet_progress* progress);
KERNLET_API kernlet_status kernlet_session_hidden_from_embeddings(kernlet_session* session,
                                                                  const kernlet_view* embeddings,
                                                                  float* states, int64_t states_count,
                                                                  const kernlet_progress* progress);
KERNLET_API kernlet_status kernlet_session_context(const kernlet_session* session, int64_t* context);
KERNLET_API kernlet_status kernlet_session_position(const kernlet_session* session, int64_t* position);
KERNLET_API kernlet_status kernlet_session_rewind(kernlet_session* session, int64_t position);

typedef struct kernlet_sampling_options {
  float temperature; /* 0 takes the likeliest token */
  int64_t top_k;     /* 0 keeps all */
  float top_p;       /* 0 keeps all */
  uint64_t seed;
} kernlet_sampling_options;

KERNLET_API kernlet_status kernlet_sampler_new(int64_t vocab_size, const kernlet_sampling_options* options,
                                               kernlet_sampler** sampler);
KERNLET_API void kernlet_sampler_free(kernlet_sampler* sampler);
KERNLET_API kernlet_status kernlet_sampler_sample(kernlet_sampler* sampler, const float* logits,
                                                  int64_t count, int32_t* id);

/* ---- Policies: kernlet/flow_head.h and kernlet/diffusion_policy.h ---- */

typedef struct kernlet_flow_head kernlet_flow_head;
typedef struct kernlet_flow_sampler kernlet_flow_sampler;
typedef struct kernlet_diffusion_policy kernlet_diffusion_policy;

typedef struct kernlet_policy_options {
  const char* weights; /* "f32", "bf16" or "int8" */
  const char* device;
} kernlet_policy_options;

typedef struct kernlet_flow_info {
  int64_t action_size;
  int64_t condition_size;
  int64_t weight_bytes;
} kernlet_flow_info;

typedef struct kernlet_flow_options {
  int64_t steps;      /* 0 for 10 */
  const char* solver; /* "euler", "heun" or "rk4" */
} kernlet_flow_options;

KERNLET_API kernlet_status kernlet_flow_head_new(const char* source, const kernlet_policy_options* options,
                                                 kernlet_executor* executor, kernlet_flow_head** head);
KERNLET_API void kernlet_flow_head_free(kernlet_flow_head* head);
KERNLET_API kernlet_status kernlet_flow_head_info(const kernlet_flow_head* head, kernlet_flow_info* info);

KERNLET_API kernlet_status kernlet_flow_sampler_new(const kernlet_flow_head* head, kernlet_executor* executor,
                                                    kernlet_flow_sampler** sampler);
KERNLET_API void kernlet_flow_sampler_free(kernlet_flow_sampler* sampler);
KERNLET_API kernlet_status kernlet_flow_sampler_start(kernlet_flow_sampler* sampler, const float* condition,
                                                      int64_t condition_count, const float* noise,
                                                      int64_t noise_count,
                                                      const kernlet_flow_options* options);
KERNLET_API kernlet_status kernlet_flow_sampler_advance(kernlet_flow_sampler* sampler, int64_t max_steps,
                                                        int64_t* steps_left);
KERNLET_API kernlet_status kernlet_flow_sampler_action(const kernlet_flow_sampler* sampler, float* action,
                                                       int64_t count);
KERNLET_API kernlet_status kernlet_flow_sampler_sample(kernlet_flow_sampler* sampler, const float* condition,
                                                       int64_t condition_count, const float* noise,
                                                       int64_t noise_count,
                                                       const kernlet_flow_options* options, float* action,
                                                       int64_t action_count);

/* A policy owns these, and they last as long as it does. */
typedef struct kernlet_policy_input {
  const char* key;
  int32_t rank;
  int64_t shape[3]; /* [size], or [channels, height, width] */
} kernlet_policy_input;

typedef struct kernlet_diffusion_info {
  const kernlet_policy_input* inputs;
  int64_t input_count;
  int64_t action_size;
  int64_t condition_size;
  int64_t horizon;
  int64_t observation_steps;
  int64_t action_steps;
  int64_t weight_bytes;
} kernlet_diffusion_info;

typedef struct kernlet_diffusion_options {
  const float* noise; /* drawn, if its count is 0 */
  int64_t noise_count;
  const float* step_noise; /* the same */
  int64_t step_noise_count;
  int64_t steps;         /* 0 for the checkpoint's */
  const char* scheduler; /* "ddpm" or "ddim"; by default the checkpoint's */
} kernlet_diffusion_options;

typedef struct kernlet_observed {
  const char* key;
  kernlet_view value;
} kernlet_observed;

KERNLET_API kernlet_status kernlet_diffusion_policy_new(const char* source,
                                                        const kernlet_policy_options* options,
                                                        kernlet_executor* executor,
                                                        kernlet_diffusion_policy** policy);
KERNLET_API void kernlet_diffusion_policy_free(kernlet_diffusion_policy* policy);
KERNLET_API kernlet_status kernlet_diffusion_policy_info(const kernlet_diffusion_policy* policy,
                                                         kernlet_diffusion_info* info);
/* `x` and `out` each have `count`. */
KERNLET_API kernlet_status kernlet_diffusion_policy_denoise(kernlet_diffusion_policy* policy, const float* x,
                                                            int64_t timestep, const float* condition,
                                                            int64_t condition_count, float* out,
                                                            int64_t count);
/* Here and in the last, `seed` may be NULL. */
KERNLET_API kernlet_status kernlet_diffusion_policy_sample(kernlet_diffusion_policy* policy,
                                                           const float* condition, int64_t condition_count,
                                                           const kernlet_diffusion_options* options,
                                                           const uint64_t* seed, float* out, int64_t count);
/* An observation has up to 256 entries. */
KERNLET_API kernlet_status kernlet_diffusion_policy_act(kernlet_diffusion_policy* policy,
                                                        const kernlet_observed* observation, int64_t count,
                                                        const kernlet_diffusion_options* options,
                                                        float* action, int64_t action_count);
KERNLET_API kernlet_status kernlet_diffusion_policy_queued_actions(const kernlet_diffusion_policy* policy,
                                                                   int64_t* count);
KERNLET_API kernlet_status kernlet_diffusion_policy_reset(kernlet_diffusion_policy* policy,
                                                          const uint64_t* seed);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif
