#pragma once

#include <span>

#include "backends/cpu/machine.h"

namespace minke::cpu {

// Causal attention of a step's rows over their own sequences' pages.
//
// The query heads that share a key head, over consecutive rows of one sequence, form the rows of a small matrix
// product: a tile. A tile meets its keys a segment at a time, and the segments' results are merged in order. One thread
// does that for a short tile; the segments of a long one are shared out. The arithmetic is the same either way.
class PagedAttention {
 public:
  // Where the caller keeps a row's heads. Called from many threads.
  class Heads {
   public:
    // Writes the scaled query, with zeros up to the page's key_stride. May be called again until write_result().
    virtual void read_query(int row, int head, std::span<float> query) const = 0;
    virtual void write_result(int row, int head, std::span<const float> result) const = 0;

   protected:
    ~Heads() = default;
  };

  PagedAttention(const Machine& machine, Carver& scratch, CacheId cache, int query_heads, int most_rows);

  void run(std::span<const RowTable::Row> rows, const Heads& heads);

 private:
  // A query is numbered row * group + its place in the group.
  struct Tile {
    int key_head;
    int first_query;
    int queries;
    int keys;  // that the last query sees
  };

  // Per query of a tile, a softmax-weighted sum of values that is not yet divided.
  struct Partial {
    SoftmaxState* states;
    float* mixed;
  };

  std::span<Tile> make_tiles();
  void run_whole(const Tile& tile, int thread) const;
  void run_shared(std::span<const Tile> tiles) const;

  int visible(const Tile& tile, int query, int segment) const;
  int head(const Tile& tile, int query) const { return tile.key_head * group_ + (tile.first_query + query) % group_; }
  int row(const Tile& tile, int query) const { return (tile.first_query + query) / group_; }
  Partial partial(int index) const;

  void read_queries(const Tile& tile, int thread) const;
  void attend(const Tile& tile, int segment, int thread, const Partial& out) const;
  void merge(const Tile& tile, int segment, const Partial& addend, const Partial& sum) const;
  void write_results(const Tile& tile, const Partial& sum) const;

  const Machine& machine_;
  CacheId cache_;
  PageShape shape_;
  int group_;
  int partial_count_;
  Tile* tiles_;
  SoftmaxState* states_;
  float* mixed_;
  PerThread<float> queries_;
  PerThread<float> scores_;
  PerThread<std::byte> panels_;

  std::span<const RowTable::Row> rows_;
  const Heads* heads_ = nullptr;
};

}  // namespace minke::cpu
