#include "cli/plan.h"

#include "base/bytes.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/console.h"
#include "cli/launch.h"
#include "doctor/host_json.h"
#include "options/parse.h"

namespace minke {
namespace {

struct PlanReport {
  const Plan& plan;
  const HostFacts& host;
  uint64_t download_bytes = 0;
};

void add_deployment(const Deployment& deployment, Json& json) {
  const auto& [model, backend, limits, memory] = deployment;
  Json weights = Json::array();
  for (const auto& [kind, layout, bytes] : memory.weights) {
    weights.push_back({{"kind", kind_name(kind)}, {"layout", layout_name(layout)}, {"bytes", bytes}});
  }
  json["architecture"] = model.architecture;
  json["backend"] = backend->describe();
  json["limits"] = {{"context", limits.context},
                    {"pool_tokens", limits.pages * kPageTokens},
                    {"step_tokens", limits.tokens},
                    {"running_requests", limits.sequences}};
  json["host"].update({{"planned_bytes", memory.total()},
                       {"weights_bytes", memory.weights_total()},
                       {"kv_pool_bytes", memory.kv_pool},
                       {"scratch_bytes", memory.scratch},
                       {"tokenizer_bytes", memory.tokenizer},
                       {"process_bytes", memory.process},
                       {"weights", std::move(weights)}});
}

void print_json(const PlanReport& report) {
  const auto& [plan, host, download_bytes] = report;
  Json problems = Json::array();
  for (const auto& [code, message, fix] : plan.problems) {
    problems.push_back({{"code", code}, {"message", message}, {"fix", fix}});
  }
  Json json = {{"ok", plan.problems.empty()},
               {"problems", std::move(problems)},
               {"notes", plan.notes},
               {"download_bytes", download_bytes},
               {"devices", Json::array()},
               {"host",
                {{"planned_bytes", 0},
                 {"available_bytes", memory_budget(host)},
                 {"reserved_bytes", host.available_bytes() - memory_budget(host)},
                 {"limited_by", host.cgroup_binds_memory() ? "cgroup" : "system"},
                 {"cores", host.usable_cores()}}}};
  if (plan.deployment) add_deployment(*plan.deployment, json);
  fmt::print("{}\n", dump_json(json, 2));
}

void print_bytes(std::string_view label, uint64_t bytes, std::string_view remark = "") {
  fmt::print("{:<28}{:>11}{}{}\n", label, format_bytes(bytes), remark.empty() ? "" : "  ", remark);
}

void print_deployment(const Deployment& deployment, const HostFacts& host) {
  const auto& [model, backend, limits, memory] = deployment;
  fmt::print("{} on {}\n", model.architecture, backend->describe());
  fmt::print("Context of {} tokens, up to {} requests at once, up to {} tokens in a step\n\n", limits.context,
             limits.sequences, limits.tokens);
  print_bytes("Weights", memory.weights_total());
  for (const auto& [kind, layout, bytes] : memory.weights) {
    print_bytes(fmt::format("  {}", kind_name(kind)), bytes, layout_name(layout));
  }
  print_bytes("KV pool", memory.kv_pool,
              fmt::format("{}, {} tokens", layout_name(model.program.cache_layout), limits.pages * kPageTokens));
  print_bytes("Scratch", memory.scratch);
  print_bytes("Tokenizer", memory.tokenizer);
  print_bytes("Process", memory.process);
  print_bytes("Total", memory.total());
  print_bytes("Available", memory_budget(host),
              fmt::format("{} {}, less a reserve", format_bytes(host.available_bytes()),
                          host.cgroup_binds_memory() ? "left under the cgroup limit" : "on this host"));
}

void print_text(const PlanReport& report) {
  const auto& [plan, host, download_bytes] = report;
  if (plan.deployment) print_deployment(*plan.deployment, host);
  if (download_bytes > 0) print_bytes("To download", download_bytes);
  if (plan.deployment && plan.notes.size() + plan.problems.size() > 0) fmt::print("\n");
  for (const std::string& note : plan.notes) fmt::print("note: {}\n", log::escape_controls(note));
  std::fflush(stdout);
  print_problems(plan.problems);
}

// Removes --host-facts, which is no flag of serve, and returns the file that it names.
std::optional<std::string> take_host_facts_flag(std::vector<std::string>& flags) {
  std::optional<std::string> file;
  for (auto word = flags.begin(); word != flags.end();) {
    if (word->starts_with("--host-facts=")) {
      file = word->substr(word->find('=') + 1);
      word = flags.erase(word);
    } else if (*word == "--host-facts") {
      if (word + 1 == flags.end()) throw InputError("--host-facts needs a value.");
      file = word[1];
      word = flags.erase(word, word + 2);
    } else {
      ++word;
    }
  }
  return file;
}

}  // namespace

int run_plan(std::span<const std::string> arguments) {
  std::vector<std::string> flags(arguments.begin(), arguments.end());
  const auto print = std::erase(flags, "--json") > 0 ? print_json : print_text;

  HostFacts host = read_host_facts();
  Settings settings;
  const auto read_flags = [&] {
    if (const auto file = take_host_facts_flag(flags)) host = doctor::read_host_facts_file(*file);
    settings = parse_settings(flags);
  };
  if (Plan refusal; !attempt(refusal.problems, "flags", read_flags)) {
    print({refusal, host});
    return kExitRefused;
  }
  set_log_level(settings.log_level);
  const Launch launch(settings, host, Weightless::Size);
  print({launch.plan(), host, launch.download_bytes()});
  return launch.plan().problems.empty() ? kExitFine : kExitRefused;
}

}  // namespace minke
