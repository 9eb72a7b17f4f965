#include "bench/prompts.h"

#include <limits>

#include "base/bytes.h"
#include "base/error.h"
#include "base/random.h"

namespace minke::bench {

TokenRange TokenRange::parse(std::string_view text) {
  const size_t dash = text.find('-');
  const int64_t first = parse_size(text.substr(0, dash)).value_or(-1);
  const int64_t last = dash == std::string_view::npos ? -1 : parse_size(text.substr(dash + 1)).value_or(-1);
  if (first < 0 || last <= first || last > std::numeric_limits<TokenId>::max()) {
    throw InputError("--token-range must be a lower and a higher id, such as 1000-9999, not '{:.80}'.", text);
  }
  return {static_cast<TokenId>(first), static_cast<TokenId>(last)};
}

Prompts PromptSource::make(const Workload& workload, uint64_t draw) {
  const uint64_t streams = random_bits(seed_, draw);
  std::vector<TokenId> shared;
  append(shared, workload.shared_tokens, random_bits(streams, 0));

  Prompts prompts;
  for (const std::vector<int>& turns : workload.added) {
    std::vector<Prompt>& own = prompts.emplace_back();
    Prompt prompt{shared};
    for (const int added : turns) {
      prompt.reusable = static_cast<int>(prompt.tokens.size());
      append(prompt.tokens, added, random_bits(streams, prompts.size()));
      own.push_back(prompt);
    }
  }
  return prompts;
}

void PromptSource::append(std::vector<TokenId>& tokens, int count, uint64_t stream) {
  if (count == 0) return;
  const uint64_t serial = serial_++;
  // Its lowest digit comes first, so that prompts made one after the other part at once.
  uint64_t place = 1;
  for (int i = 0; i < count; ++i) {
    const bool spells_serial = place <= std::numeric_limits<uint32_t>::max();
    const uint64_t number = spells_serial ? serial / place : random_bits(stream, tokens.size());
    if (spells_serial) place *= range_.size();
    tokens.push_back(range_.first + static_cast<TokenId>(number % range_.size()));
  }
}

}  // namespace minke::bench
