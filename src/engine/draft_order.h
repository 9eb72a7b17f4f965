#pragma once

#include "engine/sequence.h"

namespace minke {

// What a step left of one sequence, and how many drafts it is to have for the next.
struct DraftOrder {
  Sequence* sequence = nullptr;
  int first_row = 0;       // of its hidden states
  int kept_rows = 0;       // the positions that its table gained
  bool published = false;  // its pages are about to be offered to others
  bool decodes = false;    // in the next step
  int most = 0;            // that it has room and use for
  int depth = 0;           // that are worth their cost
};

}  // namespace minke
