#include "engine/ngram.h"

#include <algorithm>

namespace minke {

// There is no index to build or to plan: reading the ids costs a thousandth of what attending to them does.
void guess_from_text(std::span<const TokenId> text, const Speculation& options, int count, Drafts& drafts) {
  const int size = static_cast<int>(text.size());
  int longest = options.shortest_match - 1;
  int source = 0;
  for (int end = size - 1; end > longest && longest < options.longest_match; --end) {
    const int most = std::min(end, options.longest_match);
    int match = 0;
    while (match < most && text[end - 1 - match] == text[size - 1 - match]) ++match;
    if (match <= longest) continue;
    longest = match;
    source = end;
  }
  if (source == 0) return;

  drafts.match = longest;
  // A source that runs into the end of the text is a loop.
  for (int index = 0; index < count; ++index) drafts.tokens.push_back(text[source + index % (size - source)]);
}

}  // namespace minke
