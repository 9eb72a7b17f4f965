#include "api/sampling.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include <fmt/format.h>

#include "api/request_limits.h"

namespace minke::api {
namespace {

// Leaves room in a float for dividing by the smallest temperature.
constexpr double kMaxBias = 1e30;

constexpr auto kNativeKeys = std::to_array<std::string_view>({"max_new_tokens",
                                                              "min_new_tokens",
                                                              "n",
                                                              "temperature",
                                                              "top_p",
                                                              "top_k",
                                                              "min_p",
                                                              "frequency_penalty",
                                                              "presence_penalty",
                                                              "repetition_penalty",
                                                              "sampling_seed",
                                                              "logit_bias",
                                                              "stop",
                                                              "stop_regex",
                                                              "stop_token_ids",
                                                              "ignore_eos",
                                                              "no_stop_trim",
                                                              "skip_special_tokens",
                                                              "spaces_between_special_tokens",
                                                              "stream_interval",
                                                              "json_schema",
                                                              "regex",
                                                              "ebnf",
                                                              "structural_tag",
                                                              "custom_params"});

template <class Target, class Value>
void set_if_given(Target& target, const std::optional<Value>& value) {
  if (value) target = *value;
}

std::optional<double> above_zero(const Field& field, double most) {
  const std::optional<double> value = field.number(0, most);
  if (value == 0) field.reject("must be above 0");
  return value;
}

std::vector<std::pair<TokenId, float>> read_logit_bias(const Field& field, int vocabulary) {
  std::map<TokenId, float> biases;
  const std::vector<std::string_view> keys = field.keys();
  for (size_t i = 0; i < keys.size(); ++i) {
    const Field bias = field.member(i);
    TokenId token = -1;
    const std::string_view key = keys[i];
    const char* end = std::from_chars(key.data(), key.data() + key.size(), token).ptr;
    if (end != key.data() + key.size() || token < 0 || token >= vocabulary) {
      bias.reject(fmt::format("is not a token id from 0 to {}", vocabulary - 1));
    }
    biases[token] = static_cast<float>(*bias.required().number(-kMaxBias, kMaxBias));
  }
  return {biases.begin(), biases.end()};
}

void read_max_tokens(const Field& field, int least, Sampling& sampling) {
  if (!field) return;
  sampling.max_tokens = field.integer(least);
  sampling.max_tokens_field = field.name();
}

// The fields that have one name in every dialect.
void read_shared(const Field& fields, int vocabulary, Sampling& sampling) {
  fields.refuse_features({"json_schema", "regex", "ebnf", "structural_tag", "custom_params"});
  set_if_given(sampling.n, fields["n"].integer(1, kMaxSamples));
  set_if_given(sampling.temperature, fields["temperature"].number(0));
  set_if_given(sampling.top_p, above_zero(fields["top_p"], 1));
  set_if_given(sampling.min_p, fields["min_p"].number(0, 1));
  set_if_given(sampling.frequency_penalty, fields["frequency_penalty"].number(-2, 2));
  set_if_given(sampling.presence_penalty, fields["presence_penalty"].number(-2, 2));
  set_if_given(sampling.repetition_penalty, above_zero(fields["repetition_penalty"], 2));
  set_if_given(sampling.ignore_eos, fields["ignore_eos"].boolean());
  set_if_given(sampling.no_stop_trim, fields["no_stop_trim"].boolean());
  set_if_given(sampling.skip_special_tokens, fields["skip_special_tokens"].boolean());
  if (const Field top_k = fields["top_k"]) {
    sampling.top_k = *top_k.integer(-1);
    if (sampling.top_k == 0) top_k.reject("must be -1 for no limit, or at least 1");
  }
  if (const Field bias = fields["logit_bias"]) sampling.logit_bias = read_logit_bias(bias, vocabulary);
  if (const Field stop = fields["stop"]) sampling.stop = stop.strings(StopMatcher::kMaxStrings);
  if (const Field regex = fields["stop_regex"]) sampling.stop_regex = regex.strings(StopMatcher::kMaxRegexes);
  if (const Field ids = fields["stop_token_ids"]) sampling.stop_token_ids = ids.token_ids(vocabulary, vocabulary);
  sampling.stops = StopMatcher(sampling.stop, sampling.stop_regex, sampling.no_stop_trim);
}

}  // namespace

Sampling read_native_sampling(const Field& params, int vocabulary, Sampling defaults) {
  const std::vector<std::string_view> keys = params.keys();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!std::ranges::contains(kNativeKeys, keys[i]) && params.member(i)) {
      params.member(i).reject("is not a sampling parameter");
    }
  }
  Sampling sampling = std::move(defaults);
  sampling.max_tokens_field.clear();
  read_shared(params, vocabulary, sampling);
  const Field max_tokens = params["max_new_tokens"];
  if (max_tokens.is_explicit_null()) sampling.max_tokens.reset();
  read_max_tokens(max_tokens, 0, sampling);
  set_if_given(sampling.min_tokens, params["min_new_tokens"].integer(0));
  if (const Field seed = params["sampling_seed"]) sampling.seed = seed.bits();
  set_if_given(sampling.stream_interval, params["stream_interval"].integer(1, std::numeric_limits<int>::max()));
  // Byte-level tokenizers put no spaces between tokens, whatever this says.
  params["spaces_between_special_tokens"].boolean();
  return sampling;
}

Sampling read_openai_sampling(const Field& body, int vocabulary, Sampling defaults) {
  Sampling sampling = std::move(defaults);
  sampling.max_tokens_field.clear();
  read_shared(body, vocabulary, sampling);
  // Scoring a prompt needs no output.
  read_max_tokens(body["max_tokens"], body["echo"].boolean().value_or(false) ? 0 : 1, sampling);
  read_max_tokens(body["max_completion_tokens"], 1, sampling);
  set_if_given(sampling.min_tokens, body["min_tokens"].integer(0));
  if (const Field seed = body["seed"]) sampling.seed = seed.bits();
  return sampling;
}

}  // namespace minke::api
