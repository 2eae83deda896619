#pragma once

#include "kernlet/attention.h"

namespace kernlet {

// Far above the 576 of any model, and small enough to bound the workspace.
inline constexpr int64_t kMaxAttentionWidth = 4096;

void check_attention(const ConstView& q, const ConstView& k, const ConstView& v,
                     const AttentionOptions& options, const View& out);

// How many keys of a sequence are valid.
int64_t valid_keys(const ConstView& lengths, int64_t sequence, int64_t keys);

}  // namespace kernlet
