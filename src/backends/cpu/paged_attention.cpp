#include "backends/cpu/paged_attention.h"

#include <algorithm>
#include <array>
#include <bit>

namespace minke::cpu {
namespace {

// A tile is long if it is more than this fraction of one thread's share of the work.
constexpr int kLongTileFraction = 2;
constexpr int kPartialsPerThread = 8 * kLongTileFraction;

}  // namespace

PagedAttention::PagedAttention(const Machine& machine, Carver& scratch, const Spec& spec)
    : machine_(machine),
      kernels_(*machine.kernels.attention),
      spec_(spec),
      cache_(machine, spec.cache),
      group_(spec.heads / machine.program.caches[spec.cache].heads),
      value_stride_(cache_.shape().value.padded()),
      partial_queries_(kTileQueries * kPartialsPerThread * machine.threads),
      tiles_(scratch.take<Tile>(size_t{1} * spec.rows * (spec.heads / group_) * divide_up(group_, kTileQueries))),
      states_(scratch.take<SoftmaxState>(partial_queries_)),
      mixed_(scratch.take<float>(partial_queries_ * value_stride_)),
      numbers_(scratch.take_per_thread<float>(machine.threads, machine.program.caches[spec.cache].key_width)),
      queries_(scratch.take_per_thread<std::byte>(machine.threads, kTileQueries * cache_.shape().query_bytes())),
      workspaces_(scratch.take_per_thread<float>(machine.threads, Workspace::floats(cache_.shape()))) {}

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
  const auto add_rows = [&](int first, int end) {
    for (int key_head = 0; key_head < spec_.heads / group_; ++key_head) {
      for_query_tiles((end - first) * group_, [&](int query, int queries) {
        const int last_row = first + (query + queries - 1) / group_;
        tiles_[count++] = {key_head, first * group_ + query, queries,
                           std::min(rows_[last_row].position + 1, spec_.most_keys)};
      });
    }
  };
  RowTable::for_each_run(rows_, [&](int first, int end) {
    // Rows with chosen keys of their own cannot share a tile.
    const int sparse = first + std::clamp(spec_.most_keys - rows_[first].position, 0, end - first);
    add_rows(first, sparse);
    for (int row = sparse; row < end; ++row) add_rows(row, row + 1);
  });
  return {tiles_, count};
}

void PagedAttention::run_whole(const Tile& tile, int thread) const {
  const Partial sum = partial(2 * thread * kTileQueries);
  const Partial addend = partial((2 * thread + 1) * kTileQueries);
  const int segments = divide_up(tile.keys, kSegmentTokens);
  read_queries(tile, thread);
  attend(tile, 0, segments, thread, sum);
  for (int segment = 1; segment < segments; ++segment) {
    attend(tile, segment, segments, thread, addend);
    for (int query = 0; query < tile.queries; ++query) merge(tile, query, segment, addend, sum);
  }
  for (int query = 0; query < tile.queries; ++query) write_result(tile, query, sum);
}

// Each tile gets an equal share of the partials: the first holds its sum, and the rest one wave of segments. A task
// takes consecutive segments, so that it prepares its queries once and knows what to prefetch.
void PagedAttention::run_shared(std::span<const Tile> tiles) const {
  const int count = static_cast<int>(tiles.size());
  const int queries = std::ranges::max(tiles, {}, &Tile::queries).queries;
  const int share = partial_queries_ / (count * queries);
  const int segments = divide_up(std::ranges::max(tiles, {}, &Tile::keys).keys, kSegmentTokens);
  for (int first = 0, end = 0; first < segments; first = end) {
    const int first_addend = std::max(first, 1);
    end = std::min(segments, first_addend + share - 1);
    const auto partial_of = [&](size_t tile, int segment) {
      return partial((tile * share + (segment == 0 ? 0 : 1 + segment - first_addend)) * queries);
    };
    const auto end_of = [&](const Tile& tile) { return std::clamp(divide_up(tile.keys, kSegmentTokens), first, end); };

    const int pieces = std::min(machine_.threads, end - first);
    machine_.parallel(count * pieces, [&](int task, int thread) {
      const Tile& tile = tiles[task / pieces];
      const int from = first + (end_of(tile) - first) * (task % pieces) / pieces;
      const int to = first + (end_of(tile) - first) * (task % pieces + 1) / pieces;
      if (from < to) read_queries(tile, thread);
      for (int segment = from; segment < to; ++segment) {
        attend(tile, segment, to, thread, partial_of(task / pieces, segment));
      }
    });
    machine_.parallel_rows(count * queries, static_cast<int>(value_stride_) * (end - first), [&](int slot, int) {
      const int index = slot / queries;
      const int query = slot % queries;
      if (query >= tiles[index].queries) return;
      for (int segment = first_addend; segment < end; ++segment) {
        merge(tiles[index], query, segment, partial_of(index, segment), partial_of(index, 0));
      }
      if (end == segments) write_result(tiles[index], query, partial_of(index, 0));
    });
  }
}

int PagedAttention::visible(const Tile& tile, int query, int segment) const {
  const int keys = std::min(rows_[row(tile, query)].position + 1, tile.keys);
  return std::clamp(keys - segment * kSegmentTokens, 0, kSegmentTokens);
}

PagedAttention::Partial PagedAttention::partial(size_t first_query) const {
  return {states_ + first_query, mixed_ + first_query * value_stride_};
}

void PagedAttention::read_queries(const Tile& tile, int thread) const {
  for (int query = 0; query < tile.queries; ++query) {
    heads_->read_query(row(tile, query), head(tile, query), numbers_[thread]);
    kernels_.prepare_query(cache_.shape(), numbers_[thread], spec_.scale,
                           queries_[thread] + query * cache_.shape().query_bytes());
  }
}

void PagedAttention::attend(const Tile& tile, int segment, int end_segment, int thread, const Partial& out) const {
  std::array<int, kTileQueries> seen;
  for (int query = 0; query < tile.queries; ++query) seen[query] = visible(tile, query, segment);

  const RowTable::Row& place = rows_[row(tile, 0)];
  const int first = segment * kSegmentTokens;
  const int end = std::min(tile.keys, std::min(segment + 2, end_segment) * kSegmentTokens);
  CacheView::List list;
  if (place.position < spec_.most_keys) {
    cache_.list(*place.run, tile.key_head, first, end, list);
  } else {
    const float* chosen = heads_->chosen_keys(row(tile, 0));
    for (int i = first; i < end; ++i) {
      list[i - first] = cache_.entry(*place.run, std::bit_cast<int>(chosen[i]), tile.key_head);
    }
  }
  kernels_.attend({.shape = cache_.shape(),
                   .entries = std::span(list).first(end - first),
                   .queries = queries_[thread],
                   .visible = std::span(seen).first(tile.queries),
                   .workspace = {workspaces_[thread]}},
                  out.states, out.mixed);
}

void PagedAttention::merge(const Tile& tile, int query, int segment, const Partial& addend, const Partial& sum) const {
  if (visible(tile, query, segment) == 0) return;
  const size_t offset = query * value_stride_;
  kernels_.merge(sum.states[query], {sum.mixed + offset, value_stride_}, addend.states[query], addend.mixed + offset);
}

void PagedAttention::write_result(const Tile& tile, int query, const Partial& sum) const {
  float* result = sum.mixed + query * value_stride_;
  kernels_.finish(cache_.shape().value, sum.states[query], result);
  heads_->write_result(row(tile, query), head(tile, query), {result, result + cache_.shape().value.width});
}

}  // namespace minke::cpu
