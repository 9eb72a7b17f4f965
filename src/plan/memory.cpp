#include "plan/memory.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/bytes.h"
#include "program/program.h"

namespace minke {
namespace {

constexpr int kDefaultStepTokens = 2048;
constexpr int kDefaultSequences = 256;
constexpr int kShortestContext = 256;  // that is worth starting with unasked

// The pool is resident from the start and first touching memory is slow, so by default it is modest.
constexpr int kDefaultPoolContexts = 4;
constexpr uint64_t kDefaultPoolBytes = 2 * kGiB;

// Measured: tests/e2e/test_agreement.py holds the plan to the real peak.
// Mostly the code of the binary and its libraries, of which the kernel may map a whole huge page for one touched byte.
constexpr uint64_t kProcessBaseBytes = 31 * kMiB / 2;
constexpr uint64_t kBytesPerThread = 64 * kKiB;
constexpr uint64_t kBytesPerTensor = 400;        // its name and shape, in the program and in the checkpoint's headers
constexpr uint64_t kBytesPerCodedTensor = 1300;  // with its scales' headers, and its reader
constexpr uint64_t kBytesPerPage = 128;          // the engine's tables and prefix cache

constexpr uint64_t kBodyBytesPerToken = 8;

// The least bounds under which every slot can take a full context.
RequestBounds least_request_bounds(const StepLimits& limits) {
  const uint64_t body = limits.context * kBodyBytesPerToken;
  return {.bodies = body,
          .parsing = parsing_bytes(body, limits.context, 0),
          .held = limits.sequences * held_bytes(limits.context)};
}

uint64_t estimate_process_bytes(const Program& program, int threads) {
  uint64_t bytes = kProcessBaseBytes + threads * kBytesPerThread;
  for (const Weight& weight : program.weights) {
    const uint64_t each = weight.format.layout == Layout::Coded ? kBytesPerCodedTensor : kBytesPerTensor;
    bytes += weight.matrices.size() * weight.matrices.front().size() * each;
  }
  return bytes;
}

std::vector<WeightBytes> weights_by_kind(const Program& program, const Footprint& footprint) {
  std::vector<WeightBytes> kinds;
  for (size_t i = 0; i < program.weights.size(); ++i) {
    const Weight& weight = program.weights[i];
    const std::string format = weight.format.name();
    auto row = std::ranges::find_if(
        kinds, [&](const WeightBytes& known) { return known.kind == weight.kind && known.format == format; });
    if (row == kinds.end()) row = kinds.insert(row, {weight.kind, format});
    row->bytes += footprint.weights[i];
  }
  std::ranges::stable_sort(kinds, std::greater(), &WeightBytes::bytes);
  return kinds;
}

// The largest value from `least` to `most` that passes, given that `least` does and that passing is monotonic.
template <class Passes>
int largest_passing(int least, int most, Passes passes) {
  if (passes(most)) return most;
  while (most - least > 1) {
    const int middle = least + (most - least) / 2;
    (passes(middle) ? least : most) = middle;
  }
  return least;
}

}  // namespace

uint64_t MemoryPlan::weights_total() const {
  uint64_t total = 0;
  for (const WeightBytes& kind : weights) total += kind.bytes;
  return total;
}

RequestBounds bound_requests(const StepLimits& limits, uint64_t spare) {
  const auto [bodies, parsing, held] = least_request_bounds(limits);
  return {.bodies = bodies + spare / 8, .parsing = parsing + spare / 4, .held = held + spare / 4};
}

Sizer::Sizer(const Backend& backend, const Program& program, int threads, uint64_t tokenizer_bytes, uint64_t budget)
    : backend_(backend),
      program_(program),
      tokenizer_bytes_(tokenizer_bytes),
      process_bytes_(estimate_process_bytes(program, threads)),
      budget_(budget) {}

Sizing Sizer::choose(const Settings& settings, int model_context) const {
  int context = settings.context_length.value_or(model_context);
  if (settings.max_total_tokens) context = std::min(context, *settings.max_total_tokens / kPageTokens * kPageTokens);

  Sizing sizing = measure_one_context(settings, context);
  if (!sizing.fits && !settings.context_length) {
    sizing = measure_one_context(settings, std::min(context, kShortestContext));
    if (!sizing.fits) return sizing;
    // Nobody asked for all of the host's memory, unless they sized the pool.
    const uint64_t share = settings.max_total_tokens ? budget_ : (sizing.memory.total() + budget_) / 2;
    sizing = measure_one_context(settings, *longest_context_within(settings, context, share));
  }
  return sizing.fits ? measure(settings, sizing.limits.context, pool_pages(settings, sizing)) : sizing;
}

std::optional<int> Sizer::longest_context(const Settings& settings, int most) const {
  return longest_context_within(settings, most, budget_ - budget_ / 100);
}

std::optional<int> Sizer::longest_context_within(const Settings& settings, int most, uint64_t budget) const {
  const auto context_of = [&](int steps) { return std::min(most, steps * kShortestContext); };
  const auto fits = [&](int steps) {
    return measure_one_context(settings, context_of(steps)).memory.total() <= budget;
  };
  if (!fits(1)) return std::nullopt;
  return context_of(largest_passing(1, divide_up(most, kShortestContext), fits));
}

int Sizer::pool_pages(const Settings& settings, const Sizing& one_context) const {
  const int least = one_context.limits.pages;
  int most = 0;
  if (settings.max_total_tokens) {
    most = *settings.max_total_tokens / kPageTokens;
  } else {
    const uint64_t room = budget_ - (one_context.memory.total() - one_context.memory.kv_pool);
    const uint64_t affordable = std::min(kDefaultPoolBytes, room / 4) / (one_context.memory.kv_pool / least);
    most = static_cast<int>(std::clamp<uint64_t>(affordable, least, kDefaultPoolContexts * least));
  }
  return largest_passing(least, most,
                         [&](int pages) { return measure(settings, one_context.limits.context, pages).fits; });
}

Sizing Sizer::measure_one_context(const Settings& settings, int context) const {
  return measure(settings, context, divide_up(context, kPageTokens));
}

Sizing Sizer::measure(const Settings& settings, int context, int pages) const {
  const int chunk = settings.chunked_prefill_size.value_or(kDefaultStepTokens);
  const int tokens = static_cast<int>(std::min<int64_t>(chunk < 0 ? context : chunk, int64_t{pages} * kPageTokens));
  const int sequences = std::min({settings.max_running_requests.value_or(kDefaultSequences), tokens, pages});
  const StepLimits limits{.tokens = tokens, .sequences = sequences, .context = context, .pages = pages};

  const Footprint footprint = backend_.measure(program_, limits);
  const uint64_t hidden_states = sizeof(float) * tokens * program_.hidden_width;  // which the engine holds
  const RequestBounds requests = least_request_bounds(limits);
  MemoryPlan memory{.weights = weights_by_kind(program_, footprint),
                    .pools = footprint.pools,
                    .kv_pool = footprint.page * pages,
                    .scratch = footprint.scratch + hidden_states,
                    .tokenizer = tokenizer_bytes_,
                    .process = process_bytes_ + pages * kBytesPerPage,
                    .requests = requests.parsing + requests.held};
  const bool fits = memory.total() <= budget_;
  return {limits, std::move(memory), fits};
}

}  // namespace minke
