#include "engine/penalties.h"

#include <algorithm>
#include <limits>

#include <gtest/gtest.h>

namespace minke {
namespace {

LogitEdit edit_of(const Penalties& penalties, TokenId token) {
  const auto found = std::ranges::find(penalties.edits(), token, &LogitEdit::token);
  return found == penalties.edits().end() ? LogitEdit{} : *found;
}

TEST(Penalties, APlainRequestHasNoEdits) {
  Penalties penalties({.prompt = {1}, .stop_tokens = {2}});
  penalties.count(3);
  EXPECT_TRUE(penalties.edits().empty());
}

TEST(Penalties, CountTheOutputAndNotThePrompt) {
  Penalties penalties({.prompt = {1, 2},
                       .frequency_penalty = 0.5F,
                       .presence_penalty = 0.25F,
                       .repetition_penalty = 1.5F,
                       .logit_bias = {{3, 4.0F}, {5, 1.0F}}});
  for (const TokenId token : {2, 3, 3, 3}) penalties.count(token);
  EXPECT_EQ(penalties.edits().size(), 3);
  EXPECT_EQ(edit_of(penalties, 2).apply(3.75F), 2);
  EXPECT_EQ(edit_of(penalties, 3).apply(0.75F), -1.5F + 4);
  EXPECT_EQ(edit_of(penalties, 5).apply(3), 4);
}

TEST(Penalties, StopTokensAreBarredUntilTheMinimumAndThenKeepTheirBias) {
  Penalties penalties({.min_new_tokens = 2, .stop_tokens = {7, 7}, .logit_bias = {{7, 3.0F}}});
  penalties.count(1);
  EXPECT_EQ(edit_of(penalties, 7).bias, -std::numeric_limits<float>::infinity());
  penalties.count(1);
  EXPECT_EQ(edit_of(penalties, 7).bias, 3);
}

}  // namespace
}  // namespace minke
