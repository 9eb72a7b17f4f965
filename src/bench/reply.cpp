#include "bench/reply.h"

#include <algorithm>
#include <optional>

#include "api/field.h"
#include "api/remote_server.h"
#include "base/error.h"

namespace minke::bench {
namespace {

// A server may put a start token before a prompt, and a cache may match a few ids by chance.
constexpr int kChanceTokens = 16;

struct Chunk {
  double time = 0;
  bool has_text = false;
  bool finishes = false;
  std::optional<int> tokens_so_far;
};

struct Transcript {
  std::vector<Chunk> chunks;  // the events that have a choice
  std::optional<int> output_tokens;
  std::optional<int> prompt_tokens;
  std::optional<int> cached_tokens;
  bool ended = false;
};

template <class... Args>
[[noreturn]] void reject_reply(fmt::format_string<Args...> message, Args&&... args) {
  throw std::runtime_error(fmt::format(message, std::forward<Args>(args)...));
}

std::optional<int> token_count(const api::Field& field) {
  return field.integer(0, std::numeric_limits<int>::max()).transform([](int64_t n) { return static_cast<int>(n); });
}

void transcribe(const Event& event, Transcript& transcript) {
  if (event.data == "[DONE]") {
    transcript.ended = true;
    return;
  }
  const api::Field data = api::Field::parse(event.data, "An event from the server");
  if (data["error"]) reject_reply("The reply broke off: {}", api::server_complaint(event.data));

  const api::Field usage = data["usage"];
  std::optional<int> so_far = token_count(usage["completion_tokens"]);
  if (!so_far) so_far = token_count(data["timings"]["predicted_n"]);  // llama.cpp's
  if (so_far) transcript.output_tokens = so_far;
  if (const auto count = token_count(usage["prompt_tokens"])) transcript.prompt_tokens = count;
  if (const auto count = token_count(usage["prompt_tokens_details"]["cached_tokens"])) transcript.cached_tokens = count;

  if (const api::Field choice = data["choices"].item(0)) {
    const bool finishes = !choice["finish_reason"].string().value_or("").empty();
    transcript.chunks.push_back({event.time, !choice["text"].string().value_or("").empty(), finishes, so_far});
    transcript.ended |= finishes;
  }
}

void check_work(const Transcript& transcript, const Prompt& prompt, int wanted) {
  if (!transcript.ended || transcript.chunks.empty()) reject_reply("The reply stopped before its end.");
  if (transcript.output_tokens.value_or(wanted) != wanted) {
    reject_reply("The reply has {} tokens, not {}: the server must honour ignore_eos and have room for them.",
                 *transcript.output_tokens, wanted);
  }
  const auto sent = static_cast<int>(prompt.tokens.size());
  if (const int read = transcript.prompt_tokens.value_or(sent); read < sent || read > sent + kChanceTokens) {
    reject_reply("The server read a prompt of {} tokens as {}.", sent, read);
  }
  if (transcript.cached_tokens.value_or(0) > prompt.reusable + kChanceTokens) {
    reject_reply("The server took {} prompt tokens from its cache, where the workload shares {}.",
                 *transcript.cached_tokens, prompt.reusable);
  }
}

std::vector<Arrival> counted_arrivals(std::span<const Chunk> chunks) {
  std::vector<Arrival> arrivals;
  for (const Chunk& chunk : chunks) {
    if (*chunk.tokens_so_far > (arrivals.empty() ? 0 : arrivals.back().tokens)) {
      arrivals.push_back({chunk.time, *chunk.tokens_so_far});
    }
  }
  return arrivals;
}

// An event without text may be a token that has none, an opening or the end. It counts only if the numbers then agree.
std::vector<double> token_event_times(std::span<const Chunk> chunks, int tokens) {
  const auto times_of = [&](auto counts) {
    std::vector<double> times;
    for (const Chunk& chunk : chunks) {
      if (counts(chunk)) times.push_back(chunk.time);
    }
    return times;
  };
  std::vector<double> with_text = times_of([](const Chunk& chunk) { return chunk.has_text; });
  std::vector<double> before_end = times_of([](const Chunk& chunk) { return chunk.has_text || !chunk.finishes; });
  if (std::ssize(with_text) == tokens) return with_text;
  if (std::ssize(before_end) == tokens && (tokens > 1 || !with_text.empty())) return before_end;
  // The last tokens may be part of a character that is never sent, so only the end shows when they came.
  if (!with_text.empty()) with_text.pop_back();
  with_text.push_back(chunks.back().time);
  return with_text;
}

}  // namespace

std::vector<Arrival> read_arrivals(std::span<const Event> events, const Prompt& prompt, int output_tokens) {
  Transcript transcript;
  for (const Event& event : events) transcribe(event, transcript);
  check_work(transcript, prompt, output_tokens);

  const std::vector<Chunk>& chunks = transcript.chunks;
  if (std::ranges::all_of(chunks, [](const Chunk& chunk) { return chunk.tokens_so_far.has_value(); }) &&
      chunks.back().tokens_so_far == output_tokens) {
    return counted_arrivals(chunks);
  }
  const std::vector<double> times = token_event_times(chunks, output_tokens);
  const auto count = static_cast<int>(times.size());
  if (count > output_tokens || (count < output_tokens && !transcript.output_tokens)) {
    reject_reply("The reply's tokens cannot be counted: {} were asked for, and {} events came{}.", output_tokens, count,
                 transcript.output_tokens ? "" : " without usage");
  }
  std::vector<Arrival> arrivals(count);
  for (int i = 0; i < count; ++i) arrivals[i] = {times[i], (i + 1) * output_tokens / count};
  return arrivals;
}

}  // namespace minke::bench
