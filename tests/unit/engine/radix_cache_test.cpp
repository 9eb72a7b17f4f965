#include "engine/radix_cache.h"

#include <gtest/gtest.h>

#include "engine/driver.h"

namespace minke {
namespace {

PageTable computed(RadixCache& cache, const std::vector<TokenId>& tokens, const std::string& salt = {}) {
  PageTable table{.salt = salt, .length = static_cast<int>(tokens.size())};
  cache.grow(table, table.length);
  cache.publish(table, tokens);
  return table;
}

void store(RadixCache& cache, const std::vector<TokenId>& tokens, const std::string& salt = {}) {
  PageTable table = computed(cache, tokens, salt);
  cache.release(table);
}

int cached_length(RadixCache& cache, const std::vector<TokenId>& tokens, const std::string& salt = {}) {
  PageTable table{.salt = salt};
  std::ignore = cache.adopt(table, tokens);
  const int length = table.length;
  cache.release(table);
  return length;
}

TEST(PagePool, PagesAreUsedIdleOrFree) {
  PagePool pool(3);
  const PageId first = pool.take();
  const PageId second = pool.take();
  pool.keep(first);
  pool.keep(second);
  pool.hold(first);
  pool.release(first);
  EXPECT_EQ(pool.used_count(), 2);
  pool.release(second);
  pool.release(first);
  EXPECT_EQ(pool.idle_count(), 2);
  EXPECT_EQ(pool.longest_idle(), second);
  pool.forget(second);
  EXPECT_EQ(pool.longest_idle(), first);
  EXPECT_EQ(pool.free_count(), 2);
}

TEST(RadixCache, MatchesToTheToken) {
  RadixCache cache(16, true);
  store(cache, random_tokens(40, 1));
  for (int common = 0; common <= 40; ++common) {
    EXPECT_EQ(cached_length(cache, joined(random_tokens(common, 1), {99, 99})), common);
  }
}

TEST(RadixCache, SharesFullPagesAndCopiesTheLast) {
  RadixCache cache(8, true);
  const PageTable writer = computed(cache, random_tokens(40, 1));
  EXPECT_EQ(cache.held_pages("", random_tokens(60, 1)), 2);
  PageTable reader;
  const auto copy = cache.adopt(reader, random_tokens(60, 1));
  ASSERT_TRUE(copy);
  EXPECT_EQ(reader.pages, std::vector({writer.pages[0], writer.pages[1], copy->to}));
  EXPECT_EQ(copy->from, writer.pages[2]);
  EXPECT_NE(copy->to, copy->from);
}

TEST(RadixCache, TakesOverThePartialPageWhenNoOtherIsLeft) {
  RadixCache cache(3, true);
  store(cache, random_tokens(40, 1));
  PageTable reader;
  EXPECT_FALSE(cache.adopt(reader, random_tokens(45, 1)));
  EXPECT_EQ(reader.length, 40);
}

TEST(RadixCache, FindsTheClosestOfManySiblings) {
  RadixCache cache(256, true);
  for (unsigned seed = 0; seed < 200; ++seed) store(cache, random_tokens(12, seed));
  for (unsigned seed = 0; seed < 200; ++seed) {
    EXPECT_EQ(cached_length(cache, joined(random_tokens(9, seed), {seed % 2 == 0 ? -5 : 99})), 9);
  }
}

TEST(RadixCache, KeepsEqualContentOnce) {
  RadixCache cache(16, true);
  for (const int length : {20, 40, 37, 40, 32}) store(cache, random_tokens(length, 1));
  EXPECT_EQ(cache.pool().idle_count(), 3);
}

TEST(RadixCache, SaltsShareNothing) {
  RadixCache cache(8, true);
  store(cache, random_tokens(20, 1), "a");
  EXPECT_EQ(cached_length(cache, random_tokens(20, 1)), 0);
  EXPECT_EQ(cached_length(cache, random_tokens(20, 1), "b"), 0);
  EXPECT_EQ(cached_length(cache, random_tokens(20, 1), "a"), 20);
}

TEST(RadixCache, EvictsTheLeastRecentlyUsedFromItsEnd) {
  RadixCache cache(5, true);
  const std::vector<TokenId> first(32, 1);
  const std::vector<TokenId> second(32, 2);
  store(cache, first);
  store(cache, second);
  cached_length(cache, first);
  store(cache, std::vector<TokenId>(32, 3));
  EXPECT_EQ(cached_length(cache, first), 32);
  EXPECT_EQ(cached_length(cache, second), 16);
  EXPECT_EQ(cache.evicted_pages(), 1);
}

TEST(RadixCache, DistrustedPagesDoNotReturnThroughAnotherHolder) {
  RadixCache cache(8, true);
  PageTable holder = computed(cache, random_tokens(40, 1));
  cache.distrust("", random_tokens(40, 1));
  cache.publish(holder, random_tokens(40, 1));
  cache.release(holder);
  EXPECT_EQ(cache.pool().free_count(), 8);
}

TEST(RadixCache, AVeryDeepPathNeedsNoStack) {
  constexpr int kPages = 100'000;
  RadixCache cache(kPages, true);
  const std::vector<TokenId> tokens(kPages * kPageTokens, 1);
  store(cache, tokens);
  cache.distrust("", tokens);
  EXPECT_EQ(cache.pool().free_count(), kPages);
  store(cache, tokens);
}

}  // namespace
}  // namespace minke
