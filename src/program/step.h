#pragma once

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace minke {

// One page id names the same positions in every cache of a program.
using PageId = int32_t;
inline constexpr int kPageTokens = 16;

inline constexpr TokenId kNoToken = -1;

// The largest step that a backend is measured and bound for.
struct StepLimits {
  int tokens = 0;     // over all sequences
  int sequences = 0;  // at most `tokens`
  int context = 0;    // positions in one sequence
  int pages = 0;      // in the pool
};

// A run of consecutive positions of one sequence. Their keys and values are written to its pages.
struct SequenceRun {
  int position = 0;                 // of the first token
  std::span<const TokenId> tokens;  // at least one
  std::span<const PageId> pages;    // from position 0 to the run's last
  int outputs = 0;                  // how many of the last tokens have an entry in Step::outputs
};

struct LogitEdit {
  TokenId token = 0;
  float repetition = 1;
  float bias = 0;     // minus infinity bars the token
  float penalty = 0;  // taken off first, as in SGLang

  // Stays finite, so that there is always a token to draw.
  float apply(float logit) const {
    const auto finite = [](float value) { return std::clamp(value, -FLT_MAX, FLT_MAX); };
    logit -= penalty;
    return finite(finite(logit > 0 ? logit / repetition : logit * repetition) + bias);
  }
};

// The three filters each judge the whole tempered distribution, and a token must pass all. Ties stay together.
struct Sampler {
  float temperature = 0;  // 0 takes the largest logit, and the lowest id among equals
  int top_k = 0;          // 0 is off
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;  // a draw depends on this and the row's position alone
  int lead = 0;       // added to that position, by a draft that predicts further ahead than the next token
};

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

// What to do with the logits of one row, and the results. Logprobs are the model's own: before edits, temperature and
// filters.
struct Output {
  TokenId given = kNoToken;  // score this token, such as the prompt's next, instead of drawing one
  Sampler sampler;
  std::span<const LogitEdit> edits;  // one per token at most
  bool want_logprobs = false;
  std::span<TokenLogprob> top;    // filled with the likeliest tokens, best first; no longer than the vocabulary
  std::span<TokenLogprob> asked;  // the caller sets each token, the backend its logprob

  TokenLogprob chosen;  // the drawn or given token; its logprob only if wanted
  bool finite = true;   // if not, the logits held a NaN or an infinity and the other results mean nothing
};

// Which of a program's lists of ops a step runs.
enum class Pass { Main, Draft };

// One forward pass. It and everything that it points to stay untouched from Executor::submit until Executor::wait.
struct Step {
  std::vector<SequenceRun> runs;
  std::vector<Output> outputs;  // in the order of the runs
  // For passes that take or return hidden states. They take a row per token, all before they return any, so the two may
  // be the same memory. They return a row per output, or per token where a main pass feeds an MTP layer.
  std::span<const float> hidden_in;
  std::span<float> hidden_out;
  Pass pass = Pass::Main;
};

}  // namespace minke
