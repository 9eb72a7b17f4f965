#pragma once

#include <span>

#include "engine/drafts.h"
#include "program/speculation.h"

namespace minke {

// Finds where the longest run of the text's last tokens occurred before, taking the latest among equals, and guesses
// that the `count` tokens that followed it will follow again. Guesses nothing if there is no such place.
void guess_from_text(std::span<const TokenId> text, const Speculation& options, int count, Drafts& drafts);

}  // namespace minke
