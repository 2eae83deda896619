// RoPE, the block formats, packed weights and the KV cache.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings/arrays.h"
#include "bindings/workspace.h"
#include "core/exclusive.h"
#include "kernels/quant/format.h"
#include "kernlet/kernels.h"

namespace kernlet::python {
namespace {

using Bytes = Flat<const uint8_t>;

void bind_rope(nb::module_& module) {
  using Kind = RopeScaling::Kind;
  nb::enum_<Kind>(module, "RopeScaling")
      .value("default", Kind::none)
      .value("linear", Kind::linear)
      .value("llama3", Kind::llama3);
  nb::enum_<RopePairing>(module, "RopePairing")
      .value("halves", RopePairing::halves)
      .value("interleaved", RopePairing::interleaved);
  module.def("rope_frequencies", [](double theta, Kind kind, double factor, double low, double high,
                                    double context, const Flat<double>& out) {
    rope_frequencies(theta, {kind, factor, low, high, context}, span(out));
  });
  module.def(
      "rope",
      [](int64_t position, const Flat<const double>& frequencies, RopePairing pairing, const Input& x,
         const Output& out) { rope(view(x), span(frequencies), position, pairing, view(out)); },
      ReleaseGil());
}

void bind_quant(nb::module_& module) {
  module.def("row_bytes", [](std::string_view format, int64_t columns) {
    return row_bytes(parse_format(format), columns);
  });
  module.def("block_values", [](std::string_view format) { return info(parse_format(format)).block_values; });
  module.def(
      "quantize",
      [](std::string_view format, const Input& x, const Flat<uint8_t>& out) {
        quantize(view(x), parse_format(format), std::as_writable_bytes(span(out)));
      },
      ReleaseGil());
  module.def(
      "dequantize",
      [](std::string_view format, const Bytes& blocks, const Output& out) {
        dequantize(std::as_bytes(span(blocks)), parse_format(format), view(out));
      },
      ReleaseGil());
  module.def(
      "vec_dot",
      [](std::string_view format, const Bytes& weights, const Bytes& activations, const Flat<float>& out) {
        vec_dot(std::as_bytes(span(weights)), parse_format(format), std::as_bytes(span(activations)),
                span(out));
      },
      ReleaseGil());
}

void bind_linear(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision").value("exact", Precision::exact).value("fast", Precision::fast);
  nb::class_<Weights>(module, "Weights")
      .def_static(
          "from_array",
          [](const Input& matrix, std::string_view format) {
            return Weights(view(matrix), parse_format(format));
          },
          ReleaseGil())
      .def_static(
          "from_blocks",
          [](const Bytes& blocks, std::string_view format, int64_t rows, int64_t columns) {
            return Weights::from_blocks(std::as_bytes(span(blocks)), parse_format(format), rows, columns);
          },
          ReleaseGil())
      .def_prop_ro("format", [](const Weights& weights) { return name(weights.format()); })
      .def_prop_ro("rows", &Weights::rows)
      .def_prop_ro("columns", &Weights::columns);
  module.def(
      "linear",
      [](const Weights& weights, Precision precision, const Input& x, const std::optional<Input>& bias,
         const Output& out) {
        const ConstView tokens = view(x);
        linear(tokens, weights, view(bias.value_or(Input())), view(out),
               workspace(linear_workspace_bytes(weights, tokens.shape[0], threads())), precision);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil());
  module.def(
      "embedding",
      [](const Weights& table, const Flat<const int32_t>& ids, const Output& out) {
        embedding(span(ids), table, view(out));
      },
      ReleaseGil());
}

// Its kernels run without the GIL.
struct GuardedCache {
  KvCache cache;
  Exclusive exclusive{"cache"};
};

void bind_kv_cache(nb::module_& module) {
  nb::class_<GuardedCache>(module, "KvCache")
      .def("__init__",
           [](GuardedCache* self, int64_t heads, int64_t head_dim, int64_t capacity, std::string_view type) {
             new (self) GuardedCache{KvCache({heads, head_dim, capacity, parse_kv_type(type)})};
           })
      .def_prop_ro("length",
                   [](GuardedCache& self) {
                     const auto claim = self.exclusive.claim();
                     return self.cache.length();
                   })
      .def("rewind",
           [](GuardedCache& self, int64_t length) {
             const auto claim = self.exclusive.claim();
             self.cache.rewind(length);
           })
      .def(
          "append",
          [](GuardedCache& self, const Input& keys, const Input& values) {
            const auto claim = self.exclusive.claim();
            self.cache.append(view(keys), view(values));
          },
          ReleaseGil());
  module.def(
      "cached_attention",
      [](GuardedCache& held, std::optional<float> scale, std::optional<int64_t> window, const Input& q,
         const Output& out) {
        const auto claim = held.exclusive.claim();
        const KvShape& shape = held.cache.shape();
        const ConstView queries = view(q);
        const int64_t heads = queries.rank() == 3 ? queries.shape[1] : shape.heads;
        cached_attention(queries, held.cache, {scale, window}, view(out),
                         workspace(cached_attention_workspace_bytes(shape, heads, threads())));
      },
      nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), ReleaseGil());
}

}  // namespace

void bind_decoder_kernels(nb::module_& module) {
  bind_rope(module);
  bind_quant(module);
  bind_linear(module);
  bind_kv_cache(module);
}

}  // namespace kernlet::python
