// Times the engine on random weights of a model's shape, beside this machine's limits. Takes the flags of `serve`.

#include <algorithm>
#include <chrono>
#include <latch>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "benchmarks/machine_limits.h"
#include "engine/engine.h"
#include "options/parse.h"
#include "plan/plan.h"
#include "weights/source.h"

namespace minke {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kRepeats = 3;

// The least work that one token needs.
struct TokenCost {
  double prompt_operations = 0;  // leaves out the rest of the last layer, which only output rows go through
  double operations_per_key = 0;
  double weight_bytes = 0;
  double bytes_per_key = 0;
};

TokenCost token_cost(const Program& program, const Footprint& footprint) {
  TokenCost cost{.bytes_per_key = static_cast<double>(footprint.page) / kPageTokens};
  const auto for_prompt = [&](const Value& value) { return program.buffers[value.buffer].rows == Rows::Tokens; };
  const auto use = [&](const Value& in, std::initializer_list<WeightId> weights, double matrices = 1) {
    for (const WeightId id : weights) {
      const Weight& weight = program.weights[id];
      cost.weight_bytes += matrices * footprint.weights[id] / weight.matrices.size();
      if (for_prompt(in)) cost.prompt_operations += 2 * matrices * weight.rows * weight.columns;
    }
  };
  const auto attend = [&](const Value& query, const Value& out) {
    if (for_prompt(out)) cost.operations_per_key += 2.0 * (query.width + out.width);
  };
  for (const Op& any : program.ops) {
    if (const auto* op = std::get_if<op::Linear>(&any)) use(op->in, {op->weight});
    if (const auto* op = std::get_if<op::Sample>(&any)) use(op->in, {op->head});
    if (const auto* op = std::get_if<op::Attention>(&any)) attend(op->query, op->out);
    if (const auto* op = std::get_if<op::Mlp>(&any)) use(op->in, {op->weights.gate, op->weights.up, op->weights.down});
    if (const auto* op = std::get_if<op::Experts>(&any)) {
      use(op->in, {op->weights.gate, op->weights.up, op->weights.down}, op->choices.width / 2.0);
    }
    if (const auto* op = std::get_if<op::LatentAttention>(&any)) {
      use(op->query, {op->key_up, op->value_up}, program.weights[op->key_up].matrices.size());
      attend(op->query, op->out);
    }
  }
  return cost;
}

struct Timing {
  double first_token = 0;  // seconds from the start
  double last_token = 0;
};

// Runs requests with prompts of these lengths at once. No two prompts ever share a prefix.
Timing run(Engine& engine, int vocabulary, const std::vector<int>& prompts, int new_tokens) {
  static uint64_t seed = 0;
  Timing timing;
  std::latch finished(std::ssize(prompts));
  const auto start = Clock::now();
  for (const int length : prompts) {
    Request request{.max_new_tokens = new_tokens, .sampler = {.temperature = 1, .top_k = 40, .seed = ++seed}};
    for (int i = 0; i < length; ++i) request.prompt.push_back(static_cast<TokenId>(random_bits(seed, i) % vocabulary));
    engine.submit(std::move(request), [&](const Update& update) {
      timing.last_token = std::chrono::duration<double>(Clock::now() - start).count();
      if (timing.first_token == 0) timing.first_token = timing.last_token;
      if (update.finish) finished.count_down();
    });
  }
  finished.wait();
  return timing;
}

double median(auto measure) {
  std::vector<double> values(kRepeats);
  std::ranges::generate(values, measure);
  std::ranges::sort(values);
  return values[kRepeats / 2];
}

void benchmark(const Settings& settings) {
  const HostFacts host = read_host_facts();
  const Config config = Config::parse(read_file(settings.model_path + "/config.json"), "config.json");
  const Plan plan = make_plan({.settings = settings, .config = config, .host = host});
  if (!plan.problems.empty()) throw InputError("{}", plan.problems.front().message);
  const auto& [model, backend, limits, memory] = *plan.deployment;
  constexpr int kDepth = 4096;
  constexpr int kNewTokens = 96;
  if (limits.context < kDepth + kNewTokens)
    throw InputError("The workloads need a context of {}.", kDepth + kNewTokens);

  const int threads = settings.kt_cpuinfer.value_or(host.usable_cores());
  const double peak = measure_int8_peak(threads);
  const double bandwidth = measure_bandwidth(threads);
  fmt::print("{}; int8 peak {:.0f} GOPS; memory {:.1f} GB/s\n", backend->describe(), peak / 1e9, bandwidth / 1e9);

  const TokenCost cost = token_cost(model.program, backend->measure(model.program, limits));
  const auto executor = backend->bind(model.program, limits, *dummy_weights(), {});
  Engine engine(*executor, {.limits = limits});
  const auto time = [&](const std::vector<int>& prompts, int new_tokens) {
    return run(engine, model.program.vocabulary, prompts, new_tokens);
  };
  const auto report = [](const std::string& workload, double rate, const std::string& share) {
    fmt::print("{:<28}{:>8.1f} tokens/s  {}\n", workload, rate, share);
    std::fflush(stdout);
  };
  const auto report_prefill = [&](int tokens, double seconds) {
    const double operations = tokens * (cost.prompt_operations + cost.operations_per_key * tokens / 2);
    report(fmt::format("prefill {}", tokens), tokens / seconds,
           fmt::format("{:.0f}% of the int8 peak", 100 * operations / seconds / peak));
  };
  const auto report_stream = [&](int depth, const Timing& timing) {
    const double rate = (kNewTokens - 1) / (timing.last_token - timing.first_token);
    const double bytes = cost.weight_bytes + cost.bytes_per_key * (depth + kNewTokens / 2.0);
    report(fmt::format("one stream at depth {}", depth), rate,
           fmt::format("{:.0f}% of the bandwidth", 100 * bytes * rate / bandwidth));
  };

  time({512}, 2);
  for (const int tokens : {512, 1500}) report_prefill(tokens, median([&] { return time({tokens}, 1).first_token; }));
  const Timing deep = time({kDepth}, kNewTokens);
  report_prefill(kDepth, deep.first_token);
  report_stream(40, {.last_token = median([&] {
                       const Timing timing = time({40}, kNewTokens);
                       return timing.last_token - timing.first_token;
                     })});
  report_stream(kDepth, deep);

  std::vector<int> prompts(32);
  for (size_t i = 0; i < prompts.size(); ++i) prompts[i] = static_cast<int>(40 + random_bits(0, i) % 51);
  report("32 requests, 48 out each", 32 * 48 / time(prompts, 48).last_token, "with their prefill");
}

}  // namespace
}  // namespace minke

int main(int argc, char** argv) try {
  minke::log::set_level(minke::log::Level::Warning);
  minke::benchmark(minke::parse_settings(std::vector<std::string>(argv + 1, argv + argc)));
  return 0;
} catch (const std::exception& error) {
  minke::log::write(minke::log::Level::Error, error.what());
  return 1;
}
