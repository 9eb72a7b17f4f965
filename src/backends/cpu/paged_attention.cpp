#include "backends/cpu/paged_attention.h"

#include <algorithm>
#include <array>

#include "backends/cpu/heads.h"

namespace minke::cpu {
namespace {

// A tile is long if it is more than this fraction of one thread's share of the work.
constexpr int kLongTileFraction = 2;
constexpr int kPartialsPerThread = 8 * kLongTileFraction;

}  // namespace

PagedAttention::PagedAttention(const Machine& machine, Carver& scratch, CacheId cache, int query_heads, int most_rows)
    : machine_(machine),
      cache_(cache),
      shape_(machine.page_shape(cache)),
      group_(query_heads / machine.program.caches[cache].heads),
      partial_count_(kPartialsPerThread * machine.threads),
      tiles_(scratch.take<Tile>(size_t{1} * most_rows * (query_heads / group_) * divide_up(group_, kTileQueries))),
      states_(scratch.take<SoftmaxState>(size_t{kTileQueries} * partial_count_)),
      mixed_(scratch.take<float>(size_t{kTileQueries} * partial_count_ * shape_.value_width)),
      queries_(scratch.take_per_thread<float>(machine.threads, kTileQueries * shape_.key_stride)),
      scores_(scratch.take_per_thread<float>(machine.threads, kTileQueries * kSegmentTokens)),
      panels_(scratch.take_per_thread<std::byte>(machine.threads, kStripRows / kPageTokens * shape_.key_bytes())) {}

void PagedAttention::run(std::span<const RowTable::Row> rows, const Heads& heads) {
  rows_ = rows;
  heads_ = &heads;
  const std::span<Tile> tiles = make_tiles();
  const auto cost = [](const Tile& tile) { return int64_t{tile.queries} * tile.keys; };
  int64_t total = 0;
  for (const Tile& tile : tiles) total += cost(tile);

  const auto shared = std::ranges::partition(tiles, [&](const Tile& tile) {
    return tile.keys <= kSegmentTokens || cost(tile) * kLongTileFraction * machine_.threads <= total;
  });
  const int whole = static_cast<int>(tiles.size() - shared.size());
  // Backwards, because the later rows of a prompt see more keys and should not be left for last.
  machine_.parallel(whole, [&](int task, int thread) { run_whole(tiles[whole - 1 - task], thread); });
  if (!shared.empty()) run_shared(shared);
}

std::span<PagedAttention::Tile> PagedAttention::make_tiles() {
  size_t count = 0;
  RowTable::for_each_run(rows_, [&](int first, int end) {
    for (int key_head = 0; key_head < machine_.program.caches[cache_].heads; ++key_head) {
      for (int query = first * group_; query < end * group_; query += kTileQueries) {
        const int queries = std::min(kTileQueries, end * group_ - query);
        tiles_[count++] = {key_head, query, queries, rows_[(query + queries - 1) / group_].position + 1};
      }
    }
  });
  return {tiles_, count};
}

void PagedAttention::run_whole(const Tile& tile, int thread) const {
  const Partial sum = partial(2 * thread);
  const Partial addend = partial(2 * thread + 1);
  read_queries(tile, thread);
  attend(tile, 0, thread, sum);
  for (int segment = 1; segment * kSegmentTokens < tile.keys; ++segment) {
    attend(tile, segment, thread, addend);
    merge(tile, segment, addend, sum);
  }
  write_results(tile, sum);
}

// Each tile gets an equal share of the partials: the first holds its sum, and the rest one wave of segments.
void PagedAttention::run_shared(std::span<const Tile> tiles) const {
  const int count = static_cast<int>(tiles.size());
  const int share = partial_count_ / count;
  const int segments = divide_up(std::ranges::max(tiles, {}, &Tile::keys).keys, kSegmentTokens);
  for (int first = 0, end = 0; first < segments; first = end) {
    const int first_addend = std::max(first, 1);
    end = std::min(segments, first_addend + share - 1);
    const auto partial_of = [&](int tile, int segment) {
      return partial(tile * share + (segment == 0 ? 0 : 1 + segment - first_addend));
    };
    machine_.parallel(count * (end - first), [&](int task, int thread) {
      const Tile& tile = tiles[task % count];
      const int segment = first + task / count;
      if (segment * kSegmentTokens >= tile.keys) return;
      read_queries(tile, thread);
      attend(tile, segment, thread, partial_of(task % count, segment));
    });
    machine_.parallel(count, [&](int index, int) {
      const Tile& tile = tiles[index];
      for (int segment = first_addend; segment < end; ++segment) {
        merge(tile, segment, partial_of(index, segment), partial_of(index, 0));
      }
      if (end == segments) write_results(tile, partial_of(index, 0));
    });
  }
}

int PagedAttention::visible(const Tile& tile, int query, int segment) const {
  return std::clamp(rows_[row(tile, query)].position + 1 - segment * kSegmentTokens, 0, kSegmentTokens);
}

PagedAttention::Partial PagedAttention::partial(int index) const {
  const size_t first = size_t{kTileQueries} * index;
  return {states_ + first, mixed_ + first * shape_.value_width};
}

void PagedAttention::read_queries(const Tile& tile, int thread) const {
  for (int query = 0; query < tile.queries; ++query) {
    const std::span<float> slot(queries_[thread] + query * shape_.key_stride, shape_.key_stride);
    heads_->read_query(row(tile, query), head(tile, query), slot);
  }
}

void PagedAttention::attend(const Tile& tile, int segment, int thread, const Partial& out) const {
  std::array<const std::byte*, kTileQueries> queries;
  std::array<int, kTileQueries> seen;
  for (int query = 0; query < tile.queries; ++query) {
    queries[query] = reinterpret_cast<const std::byte*>(queries_[thread] + query * shape_.key_stride);
    seen[query] = visible(tile, query, segment);
  }
  std::array<const std::byte*, kSegmentTokens / kPageTokens> pages;
  const std::span<const PageId> ids = rows_[row(tile, 0)].run->pages.subspan(segment * pages.size());
  const int page_count = divide_up(visible(tile, tile.queries - 1, segment), kPageTokens);
  for (int i = 0; i < page_count; ++i) pages[i] = machine_.page(cache_, ids[i], tile.key_head);

  machine_.kernels.attend({.shape = shape_,
                           .pages = std::span(pages).first(page_count),
                           .queries = std::span(queries).first(tile.queries),
                           .visible = seen.data(),
                           .scores = scores_[thread],
                           .panels = panels_[thread],
                           .states = out.states,
                           .mixed = out.mixed});
}

void PagedAttention::merge(const Tile& tile, int segment, const Partial& addend, const Partial& sum) const {
  for (int query = 0; query < tile.queries; ++query) {
    if (visible(tile, query, segment) == 0) continue;
    const int offset = query * shape_.value_width;
    merge_softmax(machine_, sum.states[query], std::span(sum.mixed + offset, shape_.value_width), addend.states[query],
                  addend.mixed + offset);
  }
}

void PagedAttention::write_results(const Tile& tile, const Partial& sum) const {
  for (int query = 0; query < tile.queries; ++query) {
    const std::span result(sum.mixed + query * shape_.value_width, machine_.program.caches[cache_].value_width);
    finish_softmax(machine_, sum.states[query], result);
    heads_->write_result(row(tile, query), head(tile, query), result);
  }
}

}  // namespace minke::cpu
