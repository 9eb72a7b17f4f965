#include "engine/page_pool.h"

#include <numeric>
#include <stdexcept>

namespace minke {

PagePool::PagePool(int pages) : pages_(pages + 1), free_(pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
  pages_[anchor()].older = pages_[anchor()].newer = anchor();
}

PageId PagePool::take() {
  if (free_.empty()) throw std::logic_error("the KV pool has no free page");
  const PageId page = free_.back();
  free_.pop_back();
  pages_[page].holders = 1;
  return page;
}

void PagePool::hold(PageId page) {
  if (pages_[page].holders++ == 0) leave_ring(page);
}

void PagePool::release(PageId page) {
  Page& state = pages_[page];
  if (--state.holders > 0) return;
  if (!state.kept) {
    free_.push_back(page);
    return;
  }
  state.older = pages_[anchor()].older;
  state.newer = anchor();
  pages_[state.older].newer = pages_[anchor()].older = page;
  ++idle_count_;
}

void PagePool::forget(PageId page) {
  pages_[page].kept = false;
  if (held(page)) return;
  leave_ring(page);
  free_.push_back(page);
}

void PagePool::leave_ring(PageId page) {
  const Page& state = pages_[page];
  pages_[state.older].newer = state.newer;
  pages_[state.newer].older = state.older;
  --idle_count_;
}

}  // namespace minke
