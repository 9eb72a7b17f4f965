#pragma once

#include <array>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/page_pool.h"

namespace minke {

// The pages that one sequence holds.
struct PageTable {
  std::string salt;
  std::vector<PageId> pages;
  int length = 0;  // positions whose keys and values are in the pages
  int shared = 0;  // leading pages that are full and published, so others may hold them too; the rest are its own
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// Hands out pages and remembers what they hold, as a tree with one node per page and one root per salt. A page that is
// not full is a leaf, and its writer may go on filling it.
//
// A table holds a whole path and lets go of it leaf first, so the page that has been idle longest is always a leaf.
//
// Wherever a method takes `tokens`, they are the keys of the table's sequence, from position 0.
class RadixCache {
 public:
  using Tokens = std::span<const TokenId>;

  // If not `enabled`, nothing is ever published.
  RadixCache(int pages, bool enabled);

  const PagePool& pool() const { return pool_; }
  int64_t evicted_pages() const { return evicted_pages_; }

  // How many pages an empty table would share with other holders if it adopted `tokens`, at no cost to the pool.
  int held_pages(const std::string& salt, Tokens tokens) const;

  // Lengthens a table, published so far, by as much of `tokens` as is cached. A match that ends inside a page needs an
  // available page, and the caller makes the copy before it next uses the cache.
  [[nodiscard]] std::optional<PageCopy> adopt(PageTable& table, Tokens tokens);

  // Gives the table pages for `length` positions, evicting if need be. Enough must be available.
  void grow(PageTable& table, int length);

  // Offers the table's content to others. A full page that is cached already takes the place of the table's own.
  void publish(PageTable& table, Tokens tokens);

  // Whether two published tables end at the same place, so that each could adopt what the other publishes next.
  bool level(const PageTable& a, const PageTable& b) const;

  // Notes that a sequence ended with finite logits, which proves the table's published pages sound.
  void vouch(const PageTable& table);

  // After non-finite logits: forgets what is cached of `tokens` and not vouched for. That takes in pages from aborted
  // prompts, which no logits have tested.
  void distrust(const std::string& salt, Tokens tokens);

  // Empties the table.
  void release(PageTable& table);

  // Forgets every idle page.
  void flush();

 private:
  struct Node;
  struct ByContent {
    using is_transparent = void;
    bool operator()(const Node* a, const Node* b) const;
    bool operator()(const Node* a, Tokens b) const;
  };
  // No child's content is a prefix of another's.
  using Children = std::set<Node*, ByContent>;

  struct Node {
    std::array<TokenId, kPageTokens> tokens{};
    int size = 0;
    bool sound = false;
    Children* siblings = nullptr;       // null while the page is not in the tree
    const std::string* salt = nullptr;  // of a first page: its key in roots_
    Children children;

    Tokens content() const { return Tokens(tokens).first(size); }
  };

  struct Match {
    Node* node = nullptr;
    int common = 0;
  };

  static Match closest(const Children* children, Tokens content);
  PageId page_of(const Node& node) const { return static_cast<PageId>(&node - nodes_.data()); }
  const Children* root(const std::string& salt) const;
  const Children* frontier(const PageTable& table) const;
  bool attached(const PageTable& table) const;
  PageId allocate();
  void share(PageTable& table, const Node& node);
  void link(const PageTable& table, Tokens content);
  void drop(Node& node);

  bool enabled_;
  PagePool pool_;
  std::vector<Node> nodes_;  // by page
  std::unordered_map<std::string, Children> roots_;
  std::vector<Node*> dropping_;
  int64_t evicted_pages_ = 0;
};

}  // namespace minke
