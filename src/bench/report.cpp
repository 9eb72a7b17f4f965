#include "bench/report.h"

#include <array>

#include "base/bytes.h"
#include "base/log.h"
#include "base/version.h"

namespace minke::bench {
namespace {

using api::JsonText;

constexpr std::array kPercentiles{50, 90, 99};
constexpr std::string_view kTableRow = "{:<15}{:>6}{:>10}{:>7}{:>9}{:>7}  {:<12}{:>24}{:>24}\n";

// How many times as fast as this server the first one is.
std::optional<double> ratio(const Result& result, size_t server) {
  const auto first = result.outcomes.front().samples.median_rate();
  const auto own = result.outcomes[server].samples.median_rate();
  return server > 0 && first && own ? std::optional(*first / *own) : std::nullopt;
}

std::string_view resource(const SpeedLimit& limit) {
  return limit.memory_share > 0.9 ? "memory" : limit.memory_share < 0.1 ? "arithmetic" : "both";
}

std::string describe_machine(const LocalModel& local) {
  const MachineLimits& machine = local.machine;
  std::string text = fmt::format(
      "This machine, on {} thread{}:\n"
      "  memory   {:>8.1f} GB/s    reading {}\n"
      "  int8     {:>8.0f} GOPS    {}\n"
      "  float32  {:>8.0f} GFLOPS  {}\n"
      "The limits below use the {} peak.\n",
      machine.threads, machine.threads == 1 ? "" : "s", machine.bandwidth / 1e9, format_bytes(machine.bytes_read),
      machine.int8.operations / 1e9, machine.int8.instructions, machine.float32.operations / 1e9,
      machine.float32.instructions, local.cost.is_int8() ? "int8" : "float32");
  if (machine.has_amx) text += "This CPU has AMX, but these are the peaks of its vector units: AMX can pass 100%.\n";
  if (machine.bytes_read < kGiB) text += "Little memory is free, so caches may have raised the figure for memory.\n";
  return text + '\n';
}

std::string percentiles_text(const std::vector<double>& seconds) {
  std::string text;
  for (const int percent : kPercentiles) {
    if (const auto value = percentile(seconds, percent)) {
      text += fmt::format("{:>8.{}f}", *value * 1e3, *value < 1 ? 1 : 0);
    }
  }
  return text;
}

JsonText percentiles_json(const std::vector<double>& seconds) {
  if (seconds.empty()) return nullptr;
  JsonText json = JsonText::object();
  for (const int percent : kPercentiles) json.add(fmt::format("p{}", percent), percentile(seconds, percent));
  return json;
}

JsonText machine_json(const LocalModel& local) {
  const MachineLimits& machine = local.machine;
  return JsonText::object({{"threads", machine.threads},
                           {"bytes_per_second", machine.bandwidth},
                           {"bytes_read", machine.bytes_read},
                           {"int8_operations_per_second", machine.int8.operations},
                           {"int8_instructions", machine.int8.instructions},
                           {"float32_operations_per_second", machine.float32.operations},
                           {"float32_instructions", machine.float32.instructions},
                           {"has_amx", machine.has_amx},
                           {"peak_used", local.cost.is_int8() ? "int8" : "float32"}});
}

JsonText outcome_json(const Result& result, size_t server) {
  const auto& [samples, skipped, error] = result.outcomes[server];
  JsonText json = JsonText::object({{"workload", result.workload}, {"server", server + 1}});
  const std::optional<double> rate = samples.median_rate();
  if (!rate) {
    json.add(error.empty() ? "skipped" : "error", skipped + error);
    return json;
  }
  json.add("tokens_per_second", *rate);
  json.add("runs", samples.rates);
  json.add("ratio", ratio(result, server));
  json.add("first_token_seconds", percentiles_json(samples.first_token));
  json.add("inter_token_seconds", percentiles_json(samples.token_gaps));
  json.add("limit", server > 0 || !result.limit ? nullptr
                                                : JsonText::object({{"tokens_per_second", result.limit->rate},
                                                                    {"share", *rate / result.limit->rate},
                                                                    {"set_by", resource(*result.limit)},
                                                                    {"memory_share", result.limit->memory_share}}));
  return json;
}

}  // namespace

std::string table_head(const Setup& setup) {
  std::string text = setup.local ? describe_machine(*setup.local) : "";
  for (size_t i = 0; i < setup.servers.size(); ++i) {
    const api::RemoteServer& server = setup.servers[i];
    const std::string where = i == 0 && setup.local ? "on " + setup.local->backend : "at " + server.url();
    text += log::escape_controls(fmt::format("Server {}: {:.200} {}", i + 1, server.model(), where)) + '\n';
  }
  if (setup.repeats > 1) text += fmt::format("Each speed is the median of {} runs.\n", setup.repeats);
  if (setup.servers.size() > 1) text += "A ratio is server 1's speed over that row's.\n";
  text += fmt::format("\n{:>92}{:>24}\n", "first token, ms", "between tokens, ms");
  constexpr std::string_view kRanks = "p50     p90     p99";
  return text +
         fmt::format(kTableRow, "workload", "server", "tokens/s", "ratio", "limit", "share", "set by", kRanks, kRanks);
}

std::string table_rows(const Result& result) {
  std::string text;
  for (size_t server = 0; server < result.outcomes.size(); ++server) {
    const auto& [samples, skipped, error] = result.outcomes[server];
    const std::optional<double> rate = samples.median_rate();
    if (!rate) {
      text += fmt::format("{:<15}{:>6}  {}: {}\n", result.workload, server + 1, error.empty() ? "skipped" : "failed",
                          log::escape_controls(skipped + error));
      continue;
    }
    const std::optional<double> times = ratio(result, server);
    const SpeedLimit* limit = server == 0 && result.limit ? &*result.limit : nullptr;
    text += fmt::format(kTableRow, result.workload, server + 1, fmt::format("{:.1f}", *rate),
                        times ? fmt::format("{:.2f}", *times) : "", limit ? fmt::format("{:.1f}", limit->rate) : "",
                        limit ? fmt::format("{:.0f}%", 100 * *rate / limit->rate) : "", limit ? resource(*limit) : "",
                        percentiles_text(samples.first_token), percentiles_text(samples.token_gaps));
    text.erase(text.find_last_not_of(" \n") + 1) += '\n';
  }
  return text;
}

std::string json_report(const Setup& setup, std::span<const Result> results) {
  JsonText servers = JsonText::list();
  for (size_t i = 0; i < setup.servers.size(); ++i) {
    const api::RemoteServer& server = setup.servers[i];
    servers.push(JsonText::object({{"server", i + 1},
                                   {"url", server.url()},
                                   {"model", server.model()},
                                   {"context", server.context()},
                                   {"backend", i == 0 && setup.local ? JsonText(setup.local->backend) : nullptr}}));
  }
  JsonText rows = JsonText::list();
  for (const Result& result : results) {
    for (size_t server = 0; server < result.outcomes.size(); ++server) rows.push(outcome_json(result, server));
  }
  return JsonText::object({{"version", version()},
                           {"machine", setup.local ? machine_json(*setup.local) : nullptr},
                           {"servers", servers},
                           {"seed", setup.seed},
                           {"token_range", JsonText::list({setup.token_range.first, setup.token_range.last})},
                           {"results", rows}})
      .text();
}

}  // namespace minke::bench
