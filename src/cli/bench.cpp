#include "cli/bench.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include <malloc.h>

#include "bench/benchmark.h"
#include "cli/command_flags.h"
#include "cli/console.h"
#include "cli/launch.h"
#include "cli/private_server.h"
#include "options/parse.h"

namespace minke {
namespace {

constexpr std::string_view kBenchHelp = R"(usage: minke bench --model MODEL [FLAGS] [FLAGS OF SERVE]
       minke bench --url URL [FLAGS]

Time a model beside this machine's limits, or any OpenAI-compatible server. Several servers are compared.

  --model MODEL        Serve this folder or Hugging Face id, and show how near it comes to the limits
  --url URL            A running server; may be repeated, and given with --model
  --api-key KEY        The key that is sent to every --url
  --workload NAME...   What to run (default: prefill stream batch agents). Sizes are optional:
                         prefill:512,1500,4096  one prompt of that many tokens
                         stream:40,4096         96 tokens after a prompt of that many
                         batch:32               that many requests at once, with 40 to 90 tokens in and 48 out
                         agents:8               that many clients, with 600 shared tokens and two turns
                         sweep                  batch:1,2,4,8,16,32,64
  --repeats N          Run each workload N times, and report the median (default 1)
  --token-range A-B    Draw prompts from the ids A to B (default 0-31999, or a smaller vocabulary if it is known)
  --seed N             The seed of the prompts (default 0); their first few ids are new in every run
  --timeout SECONDS    The longest that one request may take (default 3600)
  --json               Print one JSON object, and the table on stderr
)";

constexpr auto kBenchFlags = std::to_array<CommandFlag>({{"--model --model-path"},
                                                         {"--url"},
                                                         {"--api-key"},
                                                         {"--workload", CommandFlag::Takes::Several},
                                                         {"--repeats"},
                                                         {"--token-range"},
                                                         {"--seed"},
                                                         {"--timeout"},
                                                         {"--json", CommandFlag::Takes::Nothing}});

// Plans as the server will, and measures the machine while its memory is still free. Nothing if the plan has problems.
std::optional<bench::LocalModel> study_model(const Settings& settings) {
  set_log_level(settings.log_level);
  const HostFacts host = read_host_facts();
  Launch launch(settings, host, Weightless::Refuse);
  if (launch.plan().problems.empty()) launch.fetch_weights();
  if (!launch.plan().problems.empty()) {
    print_problems(launch.plan().problems);
    return std::nullopt;
  }
  const auto& [model, backend, limits, memory, speculation] = *launch.plan().deployment;
  return bench::LocalModel{
      .backend = backend->describe(),
      .vocabulary = model.program.vocabulary,
      .cost = {model.program, backend->measure(model.program, limits)},
      .machine = bench::measure_machine(settings.kt_cpuinfer.value_or(host.usable_cores()), memory_budget(host))};
}

bench::TokenRange choose_token_range(const std::optional<bench::TokenRange>& given, const bench::Setup& setup) {
  constexpr int kUsualIds = 32000;
  int vocabulary = setup.local ? setup.local->vocabulary : std::numeric_limits<int>::max();
  for (const api::RemoteServer& server : setup.servers) {
    vocabulary = std::min(vocabulary, server.vocabulary().value_or(vocabulary));
  }
  const bench::TokenRange range = given.value_or(bench::TokenRange{0, std::clamp(vocabulary, 2, kUsualIds) - 1});
  if (range.last < vocabulary) return range;
  throw InputError("--token-range ends at {}, and a model has only {} tokens.", range.last, vocabulary);
}

int run_workloads(const bench::Setup& setup, std::span<const bench::Workload> workloads, bool json) {
  const auto show = [table = json ? stderr : stdout](const std::string& text) {
    fmt::print(table, "{}", text);
    std::fflush(table);
  };
  bench::Benchmark benchmark(setup);
  show(bench::table_head(setup));
  std::vector<bench::Result> results;
  int failures = 0;
  for (const bench::Workload& workload : workloads) {
    const bench::Result& result = results.emplace_back(benchmark.run(workload));
    show(bench::table_rows(result));
    for (const bench::Outcome& outcome : result.outcomes) failures += outcome.error.empty() ? 0 : 1;
  }
  if (json) fmt::print("{}\n", bench::json_report(setup, results));
  if (failures > 0)
    throw std::runtime_error(fmt::format("{} of the measurements failed; the table says why.", failures));
  return kExitFine;
}

}  // namespace

std::span<const CommandFlag> bench_flags() { return kBenchFlags; }

int run_bench(std::span<const std::string> arguments) {
  const CommandFlags flags("bench", kBenchFlags, arguments, CommandFlags::Others::PassToServe);
  if (flags.wants_help()) {
    fmt::print("{}", kBenchHelp);
    return kExitFine;
  }
  if (!flags.has("--model") && !flags.has("--url")) {
    throw InputError("There is nothing to measure.").with_fix("add --model MODEL or --url URL.");
  }
  const std::vector<bench::Workload> workloads = bench::parse_workloads(flags.all("--workload"));
  const auto token_range = flags.text("--token-range").transform(bench::TokenRange::parse);
  bench::Setup setup{.seed = static_cast<uint64_t>(flags.integer("--seed", 0, int64_t{1} << 53).value_or(0)),
                     .repeats = static_cast<int>(flags.integer("--repeats", 1, 1000).value_or(1)),
                     .timeout = flags.number("--timeout", 0.001).value_or(3600)};
  for (const std::string& url : flags.all("--url")) setup.servers.emplace_back(url, flags.text("--api-key"));

  std::optional<PrivateServer> server;
  if (const auto serve_flags = flags.serve_flags()) {
    const Settings settings = parse_settings(*serve_flags);
    setup.local = study_model(settings);
    if (!setup.local) return kExitRefused;
    // The server's plan must not find the memory taken that held this process's copy of the tokenizer.
    malloc_trim(0);
    server.emplace(*serve_flags);
    if (!server->url()) return server->stop();
    const auto key = settings.api_key.empty() ? std::nullopt : std::optional(settings.api_key);
    setup.servers.emplace(setup.servers.begin(), *server->url(), key);
  }
  setup.token_range = choose_token_range(token_range, setup);
  return run_workloads(setup, workloads, flags.has("--json"));
}

}  // namespace minke
