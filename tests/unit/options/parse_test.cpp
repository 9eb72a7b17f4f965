#include "options/parse.h"

#include <set>

#include <gmock/gmock.h>

#include "base/split.h"
#include "options/flags.h"
#include "support/refusal.h"

namespace minke {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Settings parse(std::string_view line) {
  const auto words = split_any(line, " ");
  return parse_settings(std::vector<std::string>(words.begin(), words.end()));
}

std::string refusal(const std::string& flags) {
  return refusal_of([&] { parse("--model m " + flags); });
}

TEST(Flags, NoNameIsInTheTableTwice) {
  std::set<std::string_view> names;
  for (const FlagGroup& group : flag_table()) {
    for (const Flag& flag : group.flags) {
      EXPECT_EQ(flag.member.index() != 0, group.support == Support::Honoured) << flag.names;
      for (const std::string_view name : split_any(flag.names, " ")) EXPECT_TRUE(names.insert(name).second) << name;
    }
  }
}

TEST(Flags, TheModelNamesTheTokenizerAndItself) {
  for (const char* line : {"--model m", "--model-path=m", "m", "--port 1 m", "--model x --model-path m"}) {
    const Settings settings = parse(line);
    EXPECT_EQ(settings.model_path, "m") << line;
    EXPECT_EQ(settings.tokenizer_path, "m");
    EXPECT_EQ(settings.served_model_name, "m");
  }
  EXPECT_THAT(refusal_of([] { parse("--port 1"); }), HasSubstr("No model"));
}

TEST(Flags, FollowArgparse) {
  const Settings settings = parse(
      "m --context-len 8k --port=1 --port 2 --disable-radix --chunked-prefill-size -1 --api-key=--a=b --stream-output "
      "--allowed-hosts old --allowed-hosts a,b [::1] --drain-timeout 0.5 --max-total-tokens 1e4 "
      "--log-level DEBUG");
  EXPECT_EQ(settings.log_level, "debug");
  EXPECT_EQ(settings.context_length, 8000);
  EXPECT_EQ(settings.port, 2);
  EXPECT_TRUE(settings.disable_radix_cache);
  EXPECT_EQ(settings.chunked_prefill_size, -1);
  EXPECT_EQ(settings.api_key, "--a=b");
  EXPECT_TRUE(settings.incremental_streaming_output);
  EXPECT_THAT(settings.allowed_hosts, ElementsAre("a", "b", "[::1]"));
  EXPECT_EQ(settings.drain_timeout, 0.5);
  EXPECT_EQ(settings.max_total_tokens, 10000);
}

TEST(Flags, WithoutEffectAreListedByFullName) {
  EXPECT_THAT(parse("m --cuda-graph-bs 4 8 --mem-fraction 0.8 --trust-remote --cuda-graph-max 4").without_effect,
              ElementsAre("--cuda-graph-bs", "--mem-fraction-static", "--trust-remote-code", "--cuda-graph-max-bs"));
}

TEST(Flags, EachIsHonouredListedOrRefused) {
  for (const FlagGroup& group : flag_table()) {
    for (const Flag& flag : group.support == Support::Honoured ? std::span<const Flag>() : group.flags) {
      const std::string given = fmt::format("{}{}", flag.name(), flag.arity() == Arity::Switch ? "" : " 2");
      if (group.support == Support::Unsupported) {
        EXPECT_THAT(refusal(given), HasSubstr("is not supported")) << given;
      } else {
        EXPECT_THAT(parse("m " + given).without_effect, ElementsAre(flag.name()));
      }
    }
  }
}

TEST(Flags, APrefixNamesARareFlagOnlyIfItNamesNoCommonOne) {
  EXPECT_EQ(parse("m --quant w8a8_int8 --pp 1 --dp 1").quantization, "w8a8_int8");
  EXPECT_THAT(parse("m --num-continuous 4").without_effect, ElementsAre("--num-continuous-decode-steps"));
  EXPECT_THAT(refusal("--ssl x"), HasSubstr("--ssl-keyfile, --ssl-certfile"));
}

TEST(Flags, UnsupportedPassOnlyAtTheirNeutralValue) {
  EXPECT_EQ(refusal("--tp 2 --tp 1 --dp 1 --ep 1 --node-rank 0 --disaggregation-mode null"), "(accepted)");
  EXPECT_THAT(refusal("--tp 2"), AllOf(HasSubstr("--tp-size 2 is not supported"), HasSubstr("use --tp-size 1")));
  EXPECT_THAT(refusal("--enable-lora"), HasSubstr("--enable-lora is not supported"));
}

TEST(Flags, MistakesAreNamed) {
  for (const auto& [flags, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"--contxt-length 5", "the nearest is --context-length"},
           {"--max_total_tokens 5", "the nearest is --max-total-tokens"},
           {"-port 5", "the nearest is --port"},
           {"--max 5", "--max-total-tokens, --max-running-requests"},
           {"--port", "--port needs a value"},
           {"--api-key --port 1", "--api-key needs a value"},
           {"--api-key=", "--api-key needs a value"},
           {"--port 65536", "from 0 to 65535, not '65536'"},
           {"--context-length 1.5", "a whole number"},
           {"--chunked-prefill-size 0", "must be -1 or a whole number from 1"},
           {"--drain-timeout nan", "must be a number"},
           {"--disable-radix-cache=false", "takes no value"},
           {"--disable-radix-cache false", "'false' belongs to no flag"},
           {"--device cuda", "--device cpu"},
           {"--quantization gptq", "use --quantization w8a8_int8"},
           {"--json-model-override-args [1]", "must be a JSON object"},
           {"--preferred-sampling-params {", "--preferred-sampling-params is not valid JSON"}}) {
    EXPECT_THAT(refusal(flags), HasSubstr(words)) << flags;
  }
}

TEST(Flags, NoRefusalQuotesAKey) {
  for (const char* flags : {"--api-kye=canary", "--api-kye canary", "--admin-api-key canary", "--a=canary"}) {
    EXPECT_THAT(refusal(flags), AllOf(HasSubstr("fix:"), Not(HasSubstr("canary")))) << flags;
  }
  const std::vector<std::string> quoted_together{"m", "--api-key canary"};
  EXPECT_THAT(refusal_of([&] { parse_settings(quoted_together); }), AllOf(HasSubstr("fix:"), Not(HasSubstr("canary"))));
}

}  // namespace
}  // namespace minke
