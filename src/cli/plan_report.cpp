#include "cli/plan_report.h"

#include "base/bytes.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/console.h"
#include "plan/speculation.h"

namespace minke {
namespace {

int full_contexts(const StepLimits& limits) {
  return std::min(limits.sequences, limits.pages * kPageTokens / limits.context);
}

Json pools_json(std::span<const PoolShare> pools) {
  Json json = Json::array();
  for (const auto& [node, threads, weight_bytes] : pools) {
    json.push_back({{"node", node ? Json(*node) : Json()}, {"threads", threads}, {"weights_bytes", weight_bytes}});
  }
  return json;
}

Json speed_json(const PlanSpeed& speed) {
  Json decode = Json::array();
  for (const auto& [requests, context, step_bytes, tokens_per_second] : speed.decode) {
    decode.push_back({{"requests", requests},
                      {"context", context},
                      {"step_bytes", static_cast<uint64_t>(step_bytes)},
                      {"tokens_per_second", tokens_per_second}});
  }
  return {{"memory_bandwidth", speed.bandwidth}, {"decode", std::move(decode)}};
}

void add_deployment(const Deployment& deployment, Json& json) {
  const auto& [model, backend, limits, memory, speculation] = deployment;
  Json weights = Json::array();
  for (const auto& [kind, format, bytes] : memory.weights) {
    weights.push_back({{"kind", kind_name(kind)}, {"layout", format}, {"bytes", bytes}});
  }
  json["architecture"] = model.architecture;
  json["backend"] = backend->describe();
  json["speculation"] = nullptr;
  if (speculation)
    json["speculation"] = {{"drafter", drafter_name(speculation->drafter)}, {"depth", speculation->depth}};
  json["limits"] = {{"context", limits.context},
                    {"pool_tokens", limits.pages * kPageTokens},
                    {"step_tokens", limits.tokens},
                    {"running_requests", limits.sequences},
                    {"full_contexts", full_contexts(limits)}};
  json["host"].update({{"planned_bytes", memory.total()},
                       {"weights_bytes", memory.weights_total()},
                       {"kv_pool_bytes", memory.kv_pool},
                       {"scratch_bytes", memory.scratch},
                       {"tokenizer_bytes", memory.tokenizer},
                       {"process_bytes", memory.process},
                       {"requests_bytes", memory.requests},
                       {"weights", std::move(weights)},
                       {"pools", pools_json(memory.pools)}});
}

void print_bytes(std::string_view label, uint64_t bytes, std::string_view remark = "") {
  fmt::print("{:<28}{:>11}{}{}\n", label, format_bytes(bytes), remark.empty() ? "" : "  ", remark);
}

void print_deployment(const Deployment& deployment, const HostFacts& host) {
  const auto& [model, backend, limits, memory, speculation] = deployment;
  fmt::print("{} on {}\n", model.architecture, backend->describe());
  if (speculation)
    fmt::print("Speculation by {}, up to {} tokens ahead\n", drafter_name(speculation->drafter), speculation->depth);
  fmt::print("Context of {} tokens, up to {} requests at once ({} at full length), up to {} tokens in a step\n\n",
             limits.context, limits.sequences, full_contexts(limits), limits.tokens);
  print_bytes("Weights", memory.weights_total());
  for (const auto& [kind, format, bytes] : memory.weights) {
    print_bytes(fmt::format("  {}", kind_name(kind)), bytes, format);
  }
  print_bytes("KV pool", memory.kv_pool,
              fmt::format("{}, {} tokens", cache_type_name(model.program.cache_type), limits.pages * kPageTokens));
  print_bytes("Scratch", memory.scratch);
  print_bytes("Tokenizer", memory.tokenizer);
  print_bytes("Process", memory.process);
  print_bytes("Requests", memory.requests, "a full context waiting or running on every slot");
  print_bytes("Total", memory.total());
  print_bytes("Available", memory_budget(host),
              fmt::format("{} {}, less a reserve", format_bytes(host.available_bytes()),
                          host.cgroup_binds_memory() ? "left under the cgroup limit" : "on this host"));
}

void print_pools(std::span<const PoolShare> pools) {
  fmt::print("\n");
  for (size_t pool = 0; pool < pools.size(); ++pool) {
    const auto& [node, threads, weight_bytes] = pools[pool];
    print_bytes(fmt::format("Pool {} on {}", pool, node ? fmt::format("NUMA node {}", *node) : "any node"),
                weight_bytes, fmt::format("of the weights, {} thread{}", threads, threads == 1 ? "" : "s"));
  }
  fmt::print("The KV pool and scratch are shared by all pools.\n");
}

void print_speed(const PlanSpeed& speed) {
  fmt::print("\nMemory is read at {:.1f} GB/s, so decoding without speculation reaches at most:\n",
             speed.bandwidth / 1e9);
  for (const auto& [requests, context, step_bytes, tokens_per_second] : speed.decode) {
    fmt::print("{:>9.1f} tokens/s for {} request{} of {} tokens ({} a step)\n", tokens_per_second, requests,
               requests == 1 ? "" : "s", context, format_bytes(static_cast<uint64_t>(step_bytes)));
  }
}

}  // namespace

void print_plan_json(const PlanReport& report) {
  const auto& [plan, host, download_bytes, speed] = report;
  Json problems = Json::array();
  for (const auto& [code, message, fix] : plan.problems) {
    problems.push_back({{"code", code}, {"message", message}, {"fix", fix}});
  }
  Json json = {{"ok", plan.problems.empty()},
               {"problems", std::move(problems)},
               {"notes", plan.notes},
               {"download_bytes", download_bytes},
               {"devices", Json::array()},
               {"speed", speed ? speed_json(*speed) : Json()},
               {"host",
                {{"planned_bytes", 0},
                 {"available_bytes", memory_budget(host)},
                 {"reserved_bytes", host.available_bytes() - memory_budget(host)},
                 {"limited_by", host.cgroup_binds_memory() ? "cgroup" : "system"},
                 {"cores", host.usable_cores()}}}};
  if (plan.deployment) add_deployment(*plan.deployment, json);
  fmt::print("{}\n", dump_json(json, 2));
}

void print_plan_text(const PlanReport& report) {
  const auto& [plan, host, download_bytes, speed] = report;
  if (plan.deployment) print_deployment(*plan.deployment, host);
  if (download_bytes > 0) print_bytes("To download", download_bytes);
  if (plan.deployment && plan.deployment->memory.pools.size() > 1) print_pools(plan.deployment->memory.pools);
  if (speed) print_speed(*speed);
  if (plan.deployment && plan.notes.size() + plan.problems.size() > 0) fmt::print("\n");
  for (const std::string& note : plan.notes) fmt::print("note: {}\n", log::escape_controls(note));
  std::fflush(stdout);
  print_problems(plan.problems);
}

}  // namespace minke
