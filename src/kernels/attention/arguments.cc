#include "kernels/attention/arguments.h"

#include <cmath>

#include "kernels/common/views.h"

namespace kernlet {

int64_t valid_keys(const ConstView& lengths, int64_t sequence, int64_t keys) {
  if (lengths.absent()) return keys;
  const int64_t index = sequence * lengths.strides[0];
  return lengths.dtype == DType::i32 ? static_cast<const int32_t*>(lengths.data)[index]
                                     : static_cast<const int64_t*>(lengths.data)[index];
}

void check_attention(const ConstView& q, const ConstView& k, const ConstView& v,
                     const AttentionOptions& options, const View& out) {
  constexpr const char* kName = "attention";
  for (const auto& [name, view] : {std::pair{"q", &q}, {"k", &k}, {"v", &v}}) {
    require_valid(kName, name, *view);
    require(view->rank() == 4, "attention: ", name, " has shape ", view->shape,
            "; expected [batch, heads, tokens, width]");
  }
  const int64_t batch = q.shape[0], heads = q.shape[1], queries = q.shape[2], key_heads = k.shape[1],
                keys = k.shape[2];
  require_shape(kName, "k", k, {batch, key_heads, keys, q.shape[3]});
  require_shape(kName, "v", v, {batch, key_heads, keys, v.shape[3]});
  require(key_heads > 0 ? heads % key_heads == 0 : heads == 0, "attention: q has ", heads,
          " heads; expected a multiple of the ", key_heads, " that k has");
  require_output(kName, out, {batch, heads, queries, v.shape[3]});
  require_apart_or_in_place(kName, "q", q, out);
  require_apart(kName, "k", k, out);
  require_apart(kName, "v", v, out);

  if (!options.mask.absent()) {
    require_broadcasts(kName, "mask", options.mask, {batch, heads, queries, keys},
                       {DType::boolean, DType::f32, DType::f16, DType::bf16});
    require_apart(kName, "mask", options.mask, out);
  }
  if (!options.lengths.absent()) {
    require_shape(kName, "lengths", options.lengths, {batch}, {DType::i32, DType::i64});
    require_apart(kName, "lengths", options.lengths, out);
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      const int64_t length = valid_keys(options.lengths, sequence, keys);
      require(length >= 0 && length <= keys, "attention: lengths has ", length, "; expected 0 to ", keys);
    }
  }
  require(options.window.value_or(1) >= 1, "attention: a window of ", options.window.value_or(1),
          "; expected at least 1");
  require(!options.causal_offset || options.causal || options.window,
          "attention: causal_offset is given, but causal is not");
  require(std::isfinite(options.scale.value_or(1)), "attention: a scale of ", options.scale.value_or(1),
          "; expected a finite number");
  require(options.softcap == 0 || (std::isnormal(options.softcap) && options.softcap > 0),
          "attention: a softcap of ", options.softcap, "; expected a positive number, or 0 for none");
}

}  // namespace kernlet
