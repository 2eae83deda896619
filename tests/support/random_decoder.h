#pragma once

#include <memory>

#include "models/decoder_state.h"
#include "support/product.h"

namespace kernlet {

enum class DecoderKind : uint8_t { classic, gated, post_norms, experts };
inline constexpr DecoderKind kDecoderKinds[] = {DecoderKind::classic, DecoderKind::gated,
                                                DecoderKind::post_norms, DecoderKind::experts};

// A small decoder with every optional part of its kind. Its matrices take `formats` in turn.
std::shared_ptr<Decoder> random_decoder(DecoderKind kind, const std::vector<Format>& formats);

std::vector<int32_t> random_ids(const Decoder& decoder, int64_t count);

// Every token's logits.
Floats feed(DecoderState& state, const Decoder& decoder, std::span<const int32_t> ids);

}  // namespace kernlet
