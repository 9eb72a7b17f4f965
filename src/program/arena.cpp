#include "program/arena.h"

#include <algorithm>
#include <map>

namespace minke {

Arena lay_out_arena(const Program& program, std::span<const size_t> sizes) {
  std::vector<std::vector<BufferId>> touched;
  std::vector<size_t> last_use(sizes.size());
  for (Op op : program.ops) {
    touched.emplace_back();
    visit_values(op, [&](const Value& value) {
      touched.back().push_back(value.buffer);
      last_use[value.buffer] = touched.size() - 1;
    });
  }

  Arena arena{.offsets = std::vector<size_t>(sizes.size())};
  std::vector<bool> placed(sizes.size());
  std::map<size_t, BufferId> live;  // by offset
  for (size_t op = 0; op < touched.size(); ++op) {
    std::erase_if(live, [&](const auto& entry) { return last_use[entry.second] < op; });
    for (const BufferId buffer : touched[op]) {
      if (placed[buffer]) continue;
      size_t gap = 0;
      for (const auto& [offset, other] : live) {
        if (offset - gap >= sizes[buffer]) break;
        gap = offset + sizes[other];
      }
      placed[buffer] = true;
      live[gap] = buffer;
      arena.offsets[buffer] = gap;
      arena.size = std::max(arena.size, gap + sizes[buffer]);
    }
  }
  return arena;
}

}  // namespace minke
