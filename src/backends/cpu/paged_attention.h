#pragma once

#include <climits>
#include <span>

#include "backends/cpu/heads.h"

namespace minke::cpu {

// Causal attention of a step's rows over their own sequences' pages.
//
// The query heads that share a key head, over consecutive rows of one sequence, form the rows of a small matrix
// product: a tile. A tile meets its keys a segment at a time, and the segments' results are merged in order. One thread
// does that for a short tile; the segments of a long one are shared out. The arithmetic is the same either way.
class PagedAttention {
 public:
  struct Spec {
    CacheId cache;
    int heads;  // of queries
    int rows;   // at most, in one run()
    float scale;
    int most_keys = INT_MAX;  // a row that could see more attends to this many chosen ones
  };

  // Where the caller keeps a row's heads. Called from many threads.
  class Heads {
   public:
    // May be called again until write_result().
    virtual void read_query(int row, int head, float* query) const = 0;
    virtual void write_result(int row, int head, std::span<const float> result) const = 0;
    // The row of op::ChooseKeys's output.
    virtual const float* chosen_keys(int /*row*/) const { return nullptr; }

   protected:
    ~Heads() = default;
  };

  PagedAttention(const Machine& machine, Carver& scratch, const Spec& spec);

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
  Partial partial(size_t first_query) const;

  void read_queries(const Tile& tile, int thread) const;
  // Prefetches the next segment if it is before `end_segment`.
  void attend(const Tile& tile, int segment, int end_segment, int thread, const Partial& out) const;
  void merge(const Tile& tile, int query, int segment, const Partial& addend, const Partial& sum) const;
  void write_result(const Tile& tile, int query, const Partial& sum) const;

  const Machine& machine_;
  const AttentionKernels& kernels_;
  Spec spec_;
  CacheView cache_;
  int group_;
  size_t value_stride_;
  int partial_queries_;
  Tile* tiles_;
  SoftmaxState* states_;
  float* mixed_;
  PerThread<float> numbers_;
  PerThread<std::byte> queries_;
  PerThread<float> workspaces_;

  std::span<const RowTable::Row> rows_;
  const Heads* heads_ = nullptr;
};

}  // namespace minke::cpu
