#pragma once

#include <memory>

#include "models/decoder_state.h"
#include "support/product.h"

namespace kernlet {

// A small decoder with every optional part of its kind. Its matrices take `formats` in turn.
std::shared_ptr<Decoder> random_decoder(bool classic, const std::vector<Format>& formats);

std::vector<int32_t> random_ids(const Decoder& decoder, int64_t count);

// Every token's logits.
Floats feed(DecoderState& state, const Decoder& decoder, std::span<const int32_t> ids);

}  // namespace kernlet
