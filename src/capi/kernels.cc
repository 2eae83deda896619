#include "kernlet/kernels.h"

#include "capi/boundary.h"

using namespace kernlet;
using namespace kernlet::capi;

struct kernlet_weights {
  Weights value;
};

struct kernlet_conv_weights {
  ConvWeights value;
};

namespace {

AttentionOptions attention_options(const kernlet_attention_options& options) {
  return {optional_view("mask", options.mask),
          options.causal,
          if_given(options.causal_offset),
          if_given(options.scale),
          options.softcap,
          unless_zero(options.window),
          optional_view("lengths", options.lengths)};
}

std::array<WindowAxis, 2> window_axes(const kernlet_window_axis* axes, int count) {
  std::array<WindowAxis, 2> converted;
  auto* next = converted.data();
  for (const kernlet_window_axis& axis : array_of("axes", axes, count))
    *next++ = {axis.stride, axis.dilation, axis.pad_before, axis.pad_after};
  return converted;
}

}  // namespace

kernlet_status kernlet_matmul_workspace_bytes(int threads, int64_t* bytes) {
  return guarded([&] { given("bytes", bytes) = matmul_workspace_bytes(threads); });
}

kernlet_status kernlet_matmul(const kernlet_view* a, const kernlet_view* b, const kernlet_view* out,
                              kernlet_workspace workspace, kernlet_executor* executor) {
  return guarded([&] {
    matmul(view_of("a", a), view_of("b", b), view_of("out", out), workspace_of(workspace),
           executor_of(executor));
  });
}

kernlet_status kernlet_gemm(const kernlet_view* a, const kernlet_view* b, const kernlet_view* c, double alpha,
                            double beta, const kernlet_view* out, kernlet_workspace workspace,
                            kernlet_executor* executor) {
  return guarded([&] {
    gemm(view_of("a", a), view_of("b", b), optional_view("c", c), alpha, beta, view_of("out", out),
         workspace_of(workspace), executor_of(executor));
  });
}

kernlet_status kernlet_matmul_integer(const kernlet_view* a, const kernlet_view* b,
                                      const kernlet_view* a_zero_point, const kernlet_view* b_zero_point,
                                      const kernlet_view* out, kernlet_workspace workspace,
                                      kernlet_executor* executor) {
  return guarded([&] {
    matmul_integer(view_of("a", a), view_of("b", b), optional_view("a_zero_point", a_zero_point),
                   optional_view("b_zero_point", b_zero_point), view_of("out", out), workspace_of(workspace),
                   executor_of(executor));
  });
}

kernlet_status kernlet_weights_new(const kernlet_view* matrix, const char* format, kernlet_executor* executor,
                                   kernlet_weights** weights) {
  return create(weights, [&] {
    return Weights(view_of("matrix", matrix), format_of(format), {}, executor_of(executor));
  });
}

kernlet_status kernlet_weights_from_blocks(const void* blocks, int64_t bytes, const char* format,
                                           int64_t rows, int64_t columns, kernlet_executor* executor,
                                           kernlet_weights** weights) {
  return create(weights, [&] {
    return Weights::from_blocks(array_of("blocks", static_cast<const std::byte*>(blocks), bytes),
                                parse_format(&given("format", format)), rows, columns, {},
                                executor_of(executor));
  });
}

void kernlet_weights_free(kernlet_weights* weights) { delete weights; }

kernlet_status kernlet_linear_workspace_bytes(const kernlet_weights* weights, int64_t tokens, int threads,
                                              int64_t* bytes) {
  return guarded([&] {
    given("bytes", bytes) = linear_workspace_bytes(given("weights", weights).value, tokens, threads);
  });
}

kernlet_status kernlet_linear(const kernlet_view* x, const kernlet_weights* weights, const kernlet_view* bias,
                              const kernlet_view* out, kernlet_workspace workspace, const char* precision,
                              kernlet_executor* executor) {
  return guarded([&] {
    linear(view_of("x", x), given("weights", weights).value, optional_view("bias", bias), view_of("out", out),
           workspace_of(workspace), precision_of(precision), executor_of(executor));
  });
}

kernlet_status kernlet_embedding(const int32_t* ids, int64_t count, const kernlet_weights* table,
                                 const kernlet_view* out, kernlet_executor* executor) {
  return guarded([&] {
    embedding(array_of("ids", ids, count), given("table", table).value, view_of("out", out),
              executor_of(executor));
  });
}

kernlet_status kernlet_attention_workspace_bytes(int64_t key_width, int64_t value_width, int threads,
                                                 int64_t* bytes) {
  return guarded([&] { given("bytes", bytes) = attention_workspace_bytes(key_width, value_width, threads); });
}

kernlet_status kernlet_attention(const kernlet_view* q, const kernlet_view* k, const kernlet_view* v,
                                 const kernlet_attention_options* options, const kernlet_view* out,
                                 kernlet_workspace workspace, kernlet_executor* executor) {
  return guarded([&] {
    attention(view_of("q", q), view_of("k", k), view_of("v", v), attention_options(or_defaults(options)),
              view_of("out", out), workspace_of(workspace), executor_of(executor));
  });
}

kernlet_status kernlet_softmax(const kernlet_view* x, int axis, const kernlet_view* out,
                               kernlet_executor* executor) {
  return guarded([&] { softmax(view_of("x", x), axis, view_of("out", out), executor_of(executor)); });
}

kernlet_status kernlet_log_softmax(const kernlet_view* x, int axis, const kernlet_view* out,
                                   kernlet_executor* executor) {
  return guarded([&] { log_softmax(view_of("x", x), axis, view_of("out", out), executor_of(executor)); });
}

kernlet_status kernlet_sum(const kernlet_view* x, const int* axes, int64_t count, const kernlet_view* out,
                           kernlet_executor* executor) {
  return guarded([&] {
    sum(view_of("x", x), array_of("axes", axes, count), view_of("out", out), executor_of(executor));
  });
}

kernlet_status kernlet_rms_norm(const kernlet_view* x, const kernlet_view* weight, double eps,
                                const kernlet_view* out, kernlet_executor* executor) {
  return guarded([&] {
    rms_norm(view_of("x", x), optional_view("weight", weight), {eps}, view_of("out", out),
             executor_of(executor));
  });
}

kernlet_status kernlet_layer_norm(const kernlet_view* x, const kernlet_view* weight, const kernlet_view* bias,
                                  double eps, const kernlet_view* out, kernlet_executor* executor) {
  return guarded([&] {
    layer_norm(view_of("x", x), optional_view("weight", weight), optional_view("bias", bias), {eps},
               view_of("out", out), executor_of(executor));
  });
}

#define KERNLET_UNARY(name)                                                                              \
  kernlet_status kernlet_##name(const kernlet_view* x, const kernlet_view* out,                          \
                                kernlet_executor* executor) {                                            \
    return guarded([&] { kernlet::name(view_of("x", x), view_of("out", out), executor_of(executor)); }); \
  }
KERNLET_UNARY(exp)
KERNLET_UNARY(log)
KERNLET_UNARY(tanh)
KERNLET_UNARY(erf)
KERNLET_UNARY(sigmoid)
KERNLET_UNARY(silu)
KERNLET_UNARY(softplus)
KERNLET_UNARY(mish)
KERNLET_UNARY(gelu)
KERNLET_UNARY(gelu_tanh)
KERNLET_UNARY(relu)
KERNLET_UNARY(abs)
KERNLET_UNARY(cast)
KERNLET_UNARY(copy)

#define KERNLET_BINARY(name)                                                                           \
  kernlet_status kernlet_##name(const kernlet_view* a, const kernlet_view* b, const kernlet_view* out, \
                                kernlet_executor* executor) {                                          \
    return guarded([&] {                                                                               \
      kernlet::name(view_of("a", a), view_of("b", b), view_of("out", out), executor_of(executor));     \
    });                                                                                                \
  }
KERNLET_BINARY(add)
KERNLET_BINARY(subtract)
KERNLET_BINARY(multiply)
KERNLET_BINARY(divide)
KERNLET_BINARY(power)
KERNLET_BINARY(minimum)
KERNLET_BINARY(maximum)

kernlet_status kernlet_conv_weights_new(const kernlet_view* weight, int64_t groups, bool transposed,
                                        const char* format, kernlet_executor* executor,
                                        kernlet_conv_weights** weights) {
  return create(weights, [&] {
    const View given_weight = view_of("weight", weight);
    const DType usual = given_weight.dtype == DType::bf16 ? DType::bf16 : DType::f32;
    return ConvWeights(given_weight, {groups, transposed, weight_type_of("format", format).value_or(usual)},
                       {}, executor_of(executor));
  });
}

void kernlet_conv_weights_free(kernlet_conv_weights* weights) { delete weights; }

kernlet_status kernlet_conv_workspace_bytes(const kernlet_view* x, const kernlet_conv_weights* weights,
                                            const kernlet_window_axis* axes, int threads, int64_t* bytes) {
  return guarded([&] {
    const ConvWeights& packed = given("weights", weights).value;
    const int count = packed.shape().rank() - 2;
    const auto both = window_axes(axes, count);
    given("bytes", bytes) =
        conv_workspace_bytes(view_of("x", x).shape, packed, std::span(both).first(count), threads);
  });
}

kernlet_status kernlet_conv1d(const kernlet_view* x, const kernlet_conv_weights* weights,
                              const kernlet_view* bias, const kernlet_window_axis* axes,
                              const kernlet_view* out, kernlet_workspace workspace,
                              kernlet_executor* executor) {
  return guarded([&] {
    conv1d(view_of("x", x), given("weights", weights).value, optional_view("bias", bias),
           window_axes(axes, 1).front(), view_of("out", out), workspace_of(workspace), executor_of(executor));
  });
}

kernlet_status kernlet_conv_transpose1d(const kernlet_view* x, const kernlet_conv_weights* weights,
                                        const kernlet_view* bias, const kernlet_window_axis* axes,
                                        const kernlet_view* out, kernlet_workspace workspace,
                                        kernlet_executor* executor) {
  return guarded([&] {
    conv_transpose1d(view_of("x", x), given("weights", weights).value, optional_view("bias", bias),
                     window_axes(axes, 1).front(), view_of("out", out), workspace_of(workspace),
                     executor_of(executor));
  });
}

kernlet_status kernlet_conv2d(const kernlet_view* x, const kernlet_conv_weights* weights,
                              const kernlet_view* bias, const kernlet_window_axis* axes,
                              const kernlet_view* out, kernlet_workspace workspace,
                              kernlet_executor* executor) {
  return guarded([&] {
    conv2d(view_of("x", x), given("weights", weights).value, optional_view("bias", bias),
           window_axes(axes, 2), view_of("out", out), workspace_of(workspace), executor_of(executor));
  });
}

kernlet_status kernlet_selective_scan(const kernlet_view* u, const kernlet_view* delta, const kernlet_view* a,
                                      const kernlet_view* b, const kernlet_view* c, const kernlet_view* d,
                                      const kernlet_view* state, const kernlet_view* out,
                                      kernlet_executor* executor) {
  return guarded([&] {
    selective_scan(view_of("u", u), view_of("delta", delta), view_of("a", a), view_of("b", b),
                   view_of("c", c), optional_view("d", d), optional_view("state", state), view_of("out", out),
                   executor_of(executor));
  });
}
