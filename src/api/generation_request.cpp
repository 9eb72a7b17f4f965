#include "api/generation_request.h"

#include <algorithm>
#include <limits>

#include "api/request_limits.h"
#include "base/error.h"

namespace minke::api {
namespace {

// Within these, dividing a logit by a temperature or a penalty leaves a finite float.
constexpr double kLeastDivisor = 1e-6;
constexpr double kMostDivisor = 1e30;

void fit_prompt(const Context& context, std::vector<TokenId>& tokens) {
  const size_t limit = context.model.context;
  if (tokens.size() >= limit && context.settings.allow_auto_truncate) tokens.resize(limit - 1);
  if (tokens.empty()) throw InputError("The prompt is empty.");
  if (tokens.size() >= limit) {
    throw InputError("The prompt has {} tokens and must be shorter than the context length of {}.", tokens.size(),
                     limit);
  }
  if (const TokenId highest = std::ranges::max(tokens); highest >= context.model.vocabulary) {
    throw InputError("The prompt holds token {}, which the model's vocabulary of {} lacks.", highest,
                     context.model.vocabulary);
  }
}

int output_budget(const Context& context, int64_t prompt_tokens, const Sampling& sampling) {
  const int64_t room = context.model.context - prompt_tokens;
  const int64_t wanted = sampling.max_tokens.value_or(room);
  if (wanted > room && !sampling.max_tokens_field.empty() && !context.settings.allow_auto_truncate) {
    throw InputError("The prompt's {} tokens plus `{}` of {} exceed the context length of {}.", prompt_tokens,
                     sampling.max_tokens_field, wanted, context.model.context);
  }
  if (sampling.min_tokens > wanted) {
    throw InputError("`min_new_tokens` or `min_tokens` is {}, but at most {} tokens may be generated.",
                     sampling.min_tokens, wanted);
  }
  return static_cast<int>(std::min(wanted, room));
}

Sampler make_sampler(const Sampling& sampling, int vocabulary) {
  const bool greedy = sampling.temperature < kLeastDivisor;
  return {.temperature = greedy ? 0 : static_cast<float>(std::min(sampling.temperature, kMostDivisor)),
          .top_k = sampling.top_k > 0 && sampling.top_k < vocabulary ? static_cast<int>(sampling.top_k) : 0,
          .top_p = std::max(static_cast<float>(sampling.top_p), std::numeric_limits<float>::min()),
          .min_p = static_cast<float>(sampling.min_p)};
}

std::vector<TokenId> stop_tokens(const ServedModel& model, const Sampling& sampling) {
  std::vector<TokenId> tokens = sampling.stop_token_ids;
  for (const TokenId token : model.end_tokens) {
    if (!sampling.ignore_eos && token >= 0 && token < model.vocabulary) tokens.push_back(token);
  }
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  return tokens;
}

Request make_work(const Context& context, const Prompt& prompt, const Sampling& sampling) {
  const int budget = output_budget(context, std::ssize(prompt.tokens), sampling);
  Request work{.prompt = prompt.tokens,
               .max_new_tokens = budget,
               .min_new_tokens = static_cast<int>(std::min<int64_t>(sampling.min_tokens, budget)),
               .stop_tokens = stop_tokens(context.model, sampling),
               .sampler = make_sampler(sampling, context.model.vocabulary),
               .frequency_penalty = static_cast<float>(sampling.frequency_penalty),
               .presence_penalty = static_cast<float>(sampling.presence_penalty),
               .repetition_penalty = static_cast<float>(std::max(sampling.repetition_penalty, kLeastDivisor)),
               .logit_bias = sampling.logit_bias,
               .logprobs = prompt.logprobs,
               .cache_salt = prompt.cache_salt};
  if (work.min_new_tokens > 0 && std::ssize(work.stop_tokens) == context.model.vocabulary) {
    throw InputError("`stop_token_ids` leaves no token with which to reach the least length.");
  }
  if (work.logprobs) {
    work.logprobs->top = std::min(work.logprobs->top, context.model.vocabulary);
    if (work.logprobs->prompt_from >= std::ssize(work.prompt)) work.logprobs->prompt_from.reset();
  }
  return work;
}

}  // namespace

uint64_t score_bytes(const std::optional<LogprobOptions>& logprobs, int64_t positions) {
  constexpr uint64_t kBytesPerToken = 96;
  constexpr uint64_t kBytesPerLogprob = 192;
  return positions * (kBytesPerToken + (logprobs ? 1 + logprobs->top + logprobs->asked.size() : 0) * kBytesPerLogprob);
}

void GenerationRequest::add(Prompt prompt, const Sampling& sampling) {
  if (!sampling.stop.empty() || !sampling.stop_regex.empty()) context_.tokenizer();
  fit_prompt(context_, prompt.tokens);
  Request work = make_work(context_, prompt, sampling);
  const bool keeps_prompt = prompt.quoted || prompt.logprobs;
  charge(work, sampling.n, keeps_prompt);
  prompt.length = static_cast<int>(prompt.tokens.size());
  if (!keeps_prompt) prompt.tokens = std::vector<TokenId>();

  const auto shared = std::make_shared<const Prompt>(std::move(prompt));
  const uint64_t seed = sampling.seed ? *sampling.seed : context_.seeds.draw();
  for (int sample = 0; sample < sampling.n; ++sample) {
    work.sampler.seed = seed_of_sample(seed, sample);
    sequences.push_back({.id = sampling.n == 1 ? shared->id : fmt::format("{}_{}", shared->id, sample),
                         .prompt = shared,
                         .sample = sample,
                         .work = work,
                         .stops = sampling.stops,
                         .keep_stop = sampling.no_stop_trim,
                         .skip_special_tokens = sampling.skip_special_tokens,
                         .stream_interval = sampling.stream_interval.value_or(context_.settings.stream_interval)});
  }
}

void GenerationRequest::charge(const Request& work, int samples, bool keeps_prompt) {
  if (sequences.size() + samples > kMaxChoices) {
    throw InputError("The number of prompts times `n` exceeds the limit of {} choices.", kMaxChoices);
  }
  input_values_ += samples * (std::ssize(work.prompt) + std::ssize(work.stop_tokens) + std::ssize(work.logit_bias));
  int64_t scored_prompt = 0;
  if (const auto& logprobs = work.logprobs) {
    if (logprobs->prompt_from) scored_prompt = std::ssize(work.prompt) - *logprobs->prompt_from;
    input_values_ += samples * std::ssize(logprobs->asked);
    logprob_values_ +=
        samples * (scored_prompt + work.max_new_tokens) * (1 + logprobs->top + std::ssize(logprobs->asked));
  }
  if (input_values_ > kMaxInputValues) {
    throw InputError("The prompts and token lists, times `n`, exceed the limit of {} token ids.", kMaxInputValues);
  }
  if (logprob_values_ > kMaxLogprobValues) {
    throw InputError("The reply could hold over {} logprobs; ask for fewer tokens, choices or `top_logprobs`.",
                     kMaxLogprobValues);
  }
  // Output is charged as it comes, since most replies are far shorter than their budget.
  constexpr uint64_t kBytesPerEdit = 80;
  const uint64_t edits = work.logit_bias.size() + work.stop_tokens.size();
  lease.grow(samples * (held_bytes(work.prompt.size() * (keeps_prompt ? 2 : 1)) + edits * kBytesPerEdit +
                        score_bytes(work.logprobs, scored_prompt)));
}

}  // namespace minke::api
