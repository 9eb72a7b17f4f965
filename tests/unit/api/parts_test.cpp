#include <cmath>
#include <future>

#include <gmock/gmock.h>

#include "api/access.h"
#include "api/choice.h"
#include "api/field.h"
#include "api/json_text.h"
#include "api/scripted_model.h"
#include "api/workers.h"
#include "base/error.h"

namespace minke::api {
namespace {

using namespace std::chrono_literals;
using testing::StrEq;
using testing::ThrowsMessage;

TEST(JsonText, WritesEveryKindOfValue) {
  JsonText object = JsonText::object({{"a", JsonText::list({1, 2.0, -0.5F, true, nullptr, NAN})},
                                      {"b", std::vector<int>{}},
                                      {"c", std::optional<std::string>("x")}});
  object.add_escaped("\"", JsonText::object());
  EXPECT_EQ(object.text(), R"({"a":[1,2.0,-0.5,true,null,null],"b":[],"c":"x","\"":{}})");
}

TEST(JsonText, KeepsAStringValidAndOnOneLine) {
  EXPECT_EQ(JsonText("\\\n\r\u0085\u2028é\xFF\xF0\x9F").text(), "\"\\\\\\n\\u000d\\u0085\\u2028é\uFFFD\uFFFD\"");
  std::string ascii;
  for (int byte = 0; byte < 128; ++byte) ascii += static_cast<char>(byte);
  EXPECT_EQ(Field::parse(JsonText::object({{"text", ascii}}).text(), "the text")["text"].string(), ascii);
}

TEST(Field, TakesWholeNumbersHoweverTheyAreWritten) {
  const Field body = Field::parse(R"({"a": 16.0, "b": 1e4, "c": 18446744073709551615, "d": -1, "e": null})", "it");
  EXPECT_EQ(body["a"].integer(0), 16);
  EXPECT_EQ(body["b"].integer(0), 10000);
  EXPECT_EQ(body["c"].bits(), body["d"].bits());
  EXPECT_EQ(body["e"].integer(0), std::nullopt);
  EXPECT_EQ(body["absent"]["deeper"].item(3).integer(0), std::nullopt);
}

TEST(Field, NamesThePlaceOfAFault) {
  const Field body = Field::parse(R"({"list": [{"n": 1e30}, "secret"], "off": [null, 0, ""], "on": [1]})", "it");
  EXPECT_THAT([&] { body["list"].item(0)["n"].integer(1, 8); },
              ThrowsMessage<InputError>(StrEq("`list[0].n` must be an integer from 1 to 8, not 1e+30.")));
  EXPECT_THAT([&] { body["list"].item(1)["n"]; },
              ThrowsMessage<InputError>(StrEq("`list[1]` must be an object, not a string.")));
  EXPECT_THAT([&] { body.refuse_features({"absent", "off", "on"}); },
              ThrowsMessage<InputError>(StrEq("`on` is not supported.")));
}

bool admits(const Settings& settings, bool on_loopback, http::Headers headers) {
  return !Access(settings, on_loopback).refuse_foreign({.headers = std::move(headers)});
}

TEST(Access, TakesOnlyThisMachinesNamesOnLoopback) {
  for (const char* host : {"localhost", "LocalHost:30000", "127.0.0.1:1", "127.3.2.1", "[::1]:30000"}) {
    EXPECT_TRUE(admits({}, true, {{"Host", host}})) << host;
  }
  for (const char* host : {"other.example", "localhost.example", "127.0.0.1.example:30000", "[", ""}) {
    EXPECT_FALSE(admits({}, true, {{"Host", host}})) << host;
    EXPECT_TRUE(admits({}, false, {{"Host", host}})) << host;
    EXPECT_TRUE(admits({.allowed_hosts = {"*"}}, true, {{"Host", host}})) << host;
  }
}

TEST(Access, TakesOnlyItsOwnAndListedOrigins) {
  const auto admits_origin = [](const char* origin) {
    return admits({.allowed_origins = {"https://app.example/"}}, false,
                  {{"Host", "llm.example:80"}, {"Origin", origin}});
  };
  EXPECT_TRUE(admits_origin("http://llm.example:80"));
  EXPECT_TRUE(admits_origin("https://app.example"));
  for (const char* origin : {"null", "", "http://llm.example:81", "http://app.example", "https://app.example.test"}) {
    EXPECT_FALSE(admits_origin(origin)) << origin;
  }
}

TEST(Workers, RunTasksWhenTheyFallDueAndDropTheRest) {
  std::string order;
  std::promise<void> done;
  Workers workers(1);
  workers.post([&] { order += "never"; }, 1h);
  workers.post([&] {
    workers.post([&] { done.set_value(); }, 5ms);
    workers.post([&] { order += "b"; });
    order += "a";
  });
  done.get_future().wait();
  workers.stop();
  EXPECT_EQ(order, "ab");
}

TEST(Choice, EndsAtTheSameTokenHoweverUpdatesAreCut) {
  const Tokenizer tokenizer = byte_tokenizer();
  const std::string_view output = "one ENE two END three";
  for (size_t cut = 0; cut <= output.size(); ++cut) {
    Choice choice(0, {.stops = StopMatcher({"END"}, {}, false)}, &tokenizer);
    Update first;
    Update last{.finish = Finish::Length};
    for (size_t i = 0; i < output.size(); ++i) (i < cut ? first : last).output.push_back({.token = output[i]});
    choice.advance(first);
    choice.advance(last);
    const Progress& progress = choice.progress();
    EXPECT_EQ(progress.text, "one ENE two ");
    EXPECT_EQ(progress.completion_tokens, 15);
    EXPECT_EQ(progress.output.size(), 15);
    EXPECT_EQ(progress.ending->matched.text(), "\"END\"");
  }
}

}  // namespace
}  // namespace minke::api
