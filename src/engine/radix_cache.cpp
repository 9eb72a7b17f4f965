#include "engine/radix_cache.h"

#include <algorithm>
#include <iterator>

namespace minke {
namespace {

RadixCache::Tokens page_content(RadixCache::Tokens tokens, int page) {
  const auto rest = tokens.subspan(page * kPageTokens);
  return rest.first(std::min<size_t>(rest.size(), kPageTokens));
}

}  // namespace

bool RadixCache::ByContent::operator()(const Node* a, const Node* b) const { return (*this)(a, b->content()); }

bool RadixCache::ByContent::operator()(const Node* a, Tokens b) const {
  return std::ranges::lexicographical_compare(a->content(), b);
}

RadixCache::RadixCache(int pages, bool enabled) : enabled_(enabled), pool_(pages), nodes_(pages) {}

int RadixCache::held_pages(const std::string& salt, Tokens tokens) const {
  const Children* children = root(salt);
  for (int page = 0;; ++page) {
    const auto [node, common] = closest(children, page_content(tokens, page));
    if (common < kPageTokens || !pool_.held(page_of(*node))) return page;
    children = &node->children;
  }
}

std::optional<PageCopy> RadixCache::adopt(PageTable& table, Tokens tokens) {
  while (table.length < std::ssize(tokens)) {
    const auto [node, common] = closest(frontier(table), page_content(tokens, table.shared));
    const int length = table.shared * kPageTokens + common;
    if (length <= table.length) break;
    table.length = length;
    if (common == kPageTokens) {
      share(table, *node);
      continue;
    }
    // Being copied counts as a use. If the source is evicted all the same, the table gets that very page.
    const PageId source = page_of(*node);
    pool_.hold(source);
    pool_.release(source);
    grow(table, length);
    if (table.pages.back() == source) break;
    return PageCopy{source, table.pages.back()};
  }
  return std::nullopt;
}

void RadixCache::grow(PageTable& table, int length) {
  while (std::ssize(table.pages) < pages_for(length)) table.pages.push_back(allocate());
}

void RadixCache::publish(PageTable& table, Tokens tokens) {
  if (!enabled_ || !attached(table)) return;
  while (table.shared * kPageTokens < table.length) {
    const Tokens content = page_content(tokens.first(table.length), table.shared);
    if (Node& own = nodes_[table.pages[table.shared]]; own.siblings) drop(own);
    const auto [twin, common] = closest(frontier(table), content);
    if (common == kPageTokens) {
      share(table, *twin);
      continue;
    }
    if (common == std::ssize(content)) return;
    link(table, content);
    if (twin && common == twin->size) drop(*twin);
    if (content.size() < kPageTokens) return;
    ++table.shared;
  }
}

bool RadixCache::level(const PageTable& a, const PageTable& b) const {
  if (!enabled_ || a.length != b.length || !attached(a) || !attached(b)) return false;
  return a.shared == 0 ? a.salt == b.salt : a.pages[a.shared - 1] == b.pages[b.shared - 1];
}

void RadixCache::vouch(const PageTable& table) {
  for (const PageId page : table.pages) nodes_[page].sound = true;
}

void RadixCache::distrust(const std::string& salt, Tokens tokens) {
  const Children* children = root(salt);
  for (int page = 0;; ++page) {
    const auto [node, common] = closest(children, page_content(tokens, page));
    if (node && !node->sound) return drop(*node);
    if (common < kPageTokens) return;
    children = &node->children;
  }
}

void RadixCache::release(PageTable& table) {
  for (; !table.pages.empty(); table.pages.pop_back()) pool_.release(table.pages.back());
  table.length = table.shared = 0;
}

void RadixCache::flush() {
  while (pool_.idle_count() > 0) drop(nodes_[pool_.longest_idle()]);
}

// In sorted order, the longest common prefix is with one of the two neighbours.
RadixCache::Match RadixCache::closest(const Children* children, Tokens content) {
  Match best;
  if (!children) return best;
  const auto consider = [&](Node* node) {
    const int common = static_cast<int>(std::ranges::mismatch(content, node->content()).in1 - content.begin());
    if (common > best.common) best = {node, common};
  };
  const auto after = children->lower_bound(content);
  if (after != children->end()) consider(*after);
  if (after != children->begin()) consider(*std::prev(after));
  return best;
}

const RadixCache::Children* RadixCache::root(const std::string& salt) const {
  const auto found = roots_.find(salt);
  return found == roots_.end() ? nullptr : &found->second;
}

const RadixCache::Children* RadixCache::frontier(const PageTable& table) const {
  return table.shared == 0 ? root(table.salt) : &nodes_[table.pages[table.shared - 1]].children;
}

// A table whose path was distrusted keeps its pages, but has no place in the tree any more.
bool RadixCache::attached(const PageTable& table) const {
  return table.shared == 0 || nodes_[table.pages[table.shared - 1]].siblings != nullptr;
}

PageId RadixCache::allocate() {
  if (pool_.free_count() == 0 && pool_.idle_count() > 0) {
    drop(nodes_[pool_.longest_idle()]);
    ++evicted_pages_;
  }
  return pool_.take();
}

// Makes a full page of the tree the table's next shared one.
void RadixCache::share(PageTable& table, const Node& node) {
  const PageId page = page_of(node);
  pool_.hold(page);
  if (table.shared < std::ssize(table.pages)) {
    pool_.release(table.pages[table.shared]);
    table.pages[table.shared] = page;
  } else {
    table.pages.push_back(page);
  }
  ++table.shared;
}

// Puts the first of the table's own pages in the tree.
void RadixCache::link(const PageTable& table, Tokens content) {
  Node& node = nodes_[table.pages[table.shared]];
  std::ranges::copy(content, node.tokens.begin());
  node.size = static_cast<int>(content.size());
  node.sound = false;
  if (table.shared == 0) {
    auto& [salt, children] = *roots_.try_emplace(table.salt).first;
    node.salt = &salt;
    node.siblings = &children;
  } else {
    node.salt = nullptr;
    node.siblings = &nodes_[table.pages[table.shared - 1]].children;
  }
  node.siblings->insert(&node);
  pool_.keep(page_of(node));
}

// Takes a node and all below it out of the tree.
void RadixCache::drop(Node& node) {
  node.siblings->erase(&node);
  if (node.salt && node.siblings->empty()) roots_.erase(roots_.find(*node.salt));
  dropping_.push_back(&node);
  while (!dropping_.empty()) {
    Node& next = *dropping_.back();
    dropping_.pop_back();
    dropping_.insert(dropping_.end(), next.children.begin(), next.children.end());
    next.children.clear();
    next.siblings = nullptr;
    pool_.forget(page_of(next));
  }
}

}  // namespace minke
