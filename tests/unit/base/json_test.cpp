#include "base/json.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace minke {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Json, AgreesWithTheLibrarysOwnParser) {
  const std::string text =
      "\xEF\xBB\xBF{\"b\": [1, -2, 3.5, null, {}],\r\n \"a\": {\"z\": true}, \"b\": [\"\\u00e9\"]}";
  EXPECT_EQ(dump_json(parse_json(text, "it")), Json::parse(text).dump());
}

TEST(Json, ErrorsNameTheInputAndDoNotQuoteIt) {
  const auto parse = [] { parse_json("{\"secret", "The body"); };
  EXPECT_THAT(parse, ThrowsMessage<InputError>(testing::AllOf(HasSubstr("The body"), Not(HasSubstr("secret")))));
}

TEST(Json, NestingIsLimited) {
  const auto nested = [](size_t depth) { return parse_json(std::string(depth, '[') + std::string(depth, ']'), "it"); };
  EXPECT_NO_THROW(nested(kMaxJsonDepth));
  EXPECT_THAT([&] { nested(kMaxJsonDepth + 1); }, ThrowsMessage<InputError>(HasSubstr("64 levels")));
}

}  // namespace
}  // namespace minke
