#include "text/marked_text.h"

#include <algorithm>
#include <utility>

namespace minke {

MarkedText::MarkedText(std::string bytes, bool marked) : bytes_(std::move(bytes)) {
  if (marked) mark(0, size());
}

bool MarkedText::any_marked(size_t begin, size_t end) const {
  const auto range = first_mark_past(begin);
  return range != marks_.end() && range->begin < end;
}

void MarkedText::append(std::string_view bytes, bool marked) {
  if (marked) mark(size(), size() + bytes.size());
  bytes_ += bytes;
}

void MarkedText::append(const MarkedText& other, size_t begin, size_t end) {
  for (auto range = other.first_mark_past(begin); range != other.marks_.end() && range->begin < end; ++range) {
    mark(size() + std::max(range->begin, begin) - begin, size() + std::min(range->end, end) - begin);
  }
  bytes_.append(other.bytes_, begin, end - begin);
}

MarkedText MarkedText::slice(size_t begin, size_t end) const {
  MarkedText part;
  part.append(*this, begin, end);
  return part;
}

void MarkedText::mark(size_t begin, size_t end) {
  if (begin == end) return;
  if (!marks_.empty() && marks_.back().end == begin) {
    marks_.back().end = end;
  } else {
    marks_.push_back({begin, end});
  }
}

std::vector<MarkedText::Range>::const_iterator MarkedText::first_mark_past(size_t position) const {
  return std::ranges::upper_bound(marks_, position, {}, &Range::end);
}

}  // namespace minke
