#pragma once

#include "models/decoder.h"

// Whole forward passes, made of an architecture's blocks.
namespace minke::models {

// Embedding, pre-norm layers, final norm and head. The name of each tensor starts with `prefix`.
Program decoder_pass(Builder b, const Config& config, const Decoder& decoder, std::string_view prefix,
                     bool feeds_mtp = false);

// Multi-token prediction. Row i takes the model's normalised state at position i and the token at i + 1, and predicts
// the token at i + 2. The state that it returns stands in for the model's in a further step.
Program mtp_pass(Builder b, const Config& config, const Decoder& decoder, const Module& layer);

// Where the config's checkpoint would keep its MTP layer, if it announces one.
std::optional<Module> mtp_layer(const Config& config);

}  // namespace minke::models
