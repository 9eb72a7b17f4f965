#pragma once

#include <vector>

#include "program/step.h"

namespace minke {

constexpr int pages_for(int tokens) { return (tokens + kPageTokens - 1) / kPageTokens; }

// The state of every page: used while a sequence holds it, idle while only the cache keeps it, and otherwise free.
// Every operation takes constant time and allocates nothing.
class PagePool {
 public:
  explicit PagePool(int pages);

  int free_count() const { return static_cast<int>(free_.size()); }
  int idle_count() const { return idle_count_; }
  int used_count() const { return anchor() - available(); }
  int available() const { return free_count() + idle_count(); }

  // Holds a free page, of which there must be one.
  PageId take();
  // For a page that is used or idle.
  void hold(PageId page);
  void release(PageId page);
  bool held(PageId page) const { return pages_[page].holders > 0; }

  // A kept page turns idle, not free, when its last holder leaves. Only a used page can start being kept.
  void keep(PageId page) { pages_[page].kept = true; }
  void forget(PageId page);
  PageId longest_idle() const { return pages_[anchor()].newer; }

 private:
  struct Page {
    int holders = 0;
    bool kept = false;
    PageId older = 0;  // the ring of idle pages
    PageId newer = 0;
  };

  // The extra entry that closes the ring.
  PageId anchor() const { return static_cast<PageId>(pages_.size()) - 1; }
  void leave_ring(PageId page);

  std::vector<Page> pages_;
  std::vector<PageId> free_;
  int idle_count_ = 0;
};

}  // namespace minke
