#pragma once

#include <cstddef>
#include <vector>

namespace minke {

// At most `count` items, which is two or more, evenly spread from the first to the last.
template <class T>
std::vector<T> spread_sample(const std::vector<T>& items, size_t count) {
  if (items.size() <= count) return items;
  std::vector<T> sample;
  sample.reserve(count);
  for (size_t i = 0; i < count; ++i) sample.push_back(items[i * (items.size() - 1) / (count - 1)]);
  return sample;
}

}  // namespace minke
