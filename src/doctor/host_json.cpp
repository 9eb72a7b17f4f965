#include "doctor/host_json.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "backends/cpu/kernels/kernels.h"
#include "base/error.h"
#include "base/json.h"
#include "checkpoint/config.h"

namespace minke::doctor {
namespace {

constexpr double kMostCores = 4096;
constexpr double kMostBytes = 1e18;
constexpr size_t kMostItems = 64;

double amount(const Config& facts, std::string_view key, double least, double most) {
  const double value = facts.number(key);
  if (value >= least && value <= most) return value;
  throw InputError("{} in {} must be from {} to {}, not {}.", key, facts.name(), least, most, value);
}

uint64_t bytes(const Config& facts, std::string_view key) {
  return static_cast<uint64_t>(amount(facts, key, 0, kMostBytes));
}

int cores(const Config& facts) {
  amount(facts, "cores", 1, kMostCores);
  return facts.size("cores");
}

std::vector<Config> sections(const Config& facts, std::string_view key) {
  if (!facts.has(key)) return {};
  const Json& list = facts.json()[key];
  if (!list.is_array() || list.size() > kMostItems) {
    throw InputError("{} in {} must be a list of at most {} objects.", key, facts.name(), kMostItems);
  }
  std::vector<Config> items;
  for (const Json& item : list) items.emplace_back(item, fmt::format("{}[{}] of {}", key, items.size(), facts.name()));
  return items;
}

std::vector<std::string> instruction_sets(const Config& facts) {
  std::vector<std::string_view> known;
  for (const cpu::Isa& isa : cpu::instruction_sets()) known.push_back(isa.name);
  const auto is_known = [&](std::string_view name) { return std::ranges::contains(known, name); };
  std::vector<std::string> names = facts.texts("instruction_sets");
  if (!names.empty() && std::ranges::all_of(names, is_known)) return names;
  throw InputError("instruction_sets in {} must list some of {}.", facts.name(), fmt::join(known, ", "));
}

HostFacts parse_host_facts(const Config& facts) {
  HostFacts host{.cores = cores(facts),
                 .system_available_bytes = bytes(facts, "system_available_bytes"),
                 .instruction_sets = instruction_sets(facts),
                 .elsewhere = true};
  if (facts.has("cpu_quota")) host.cpu_quota = amount(facts, "cpu_quota", 0, 1e6);
  if (facts.has("memory_bandwidth")) host.memory_bandwidth = amount(facts, "memory_bandwidth", 1e6, kMostBytes);
  if (const auto cgroup = facts.section("cgroup_memory")) {
    host.cgroup_memory = {bytes(*cgroup, "limit_bytes"), bytes(*cgroup, "available_bytes")};
  }
  for (const Config& node : sections(facts, "nodes")) host.nodes.push_back({node.count("index"), cores(node)});
  if (host.nodes.empty()) host.nodes.push_back({0, host.cores});
  for (const Config& gpu : sections(facts, "gpus")) {
    host.gpus.push_back({gpu.text("vendor"), gpu.text("name", ""), gpu.text("driver", ""),
                         gpu.has("memory_bytes") ? bytes(gpu, "memory_bytes") : 0});
  }
  return host;
}

}  // namespace

Json host_facts_json(const HostFacts& host) {
  Json json = {{"cores", host.cores},
               {"cpu_quota", host.cpu_quota ? Json(*host.cpu_quota) : Json()},
               {"instruction_sets", host.instruction_sets},
               {"system_available_bytes", host.system_available_bytes},
               {"cgroup_memory", nullptr},
               {"memory_bandwidth", host.memory_bandwidth ? Json(*host.memory_bandwidth) : Json()},
               {"nodes", Json::array()},
               {"gpus", Json::array()}};
  if (const auto& cgroup = host.cgroup_memory) {
    json["cgroup_memory"] = {{"limit_bytes", cgroup->limit_bytes}, {"available_bytes", cgroup->available_bytes}};
  }
  for (const NumaNode& node : host.nodes) json["nodes"].push_back({{"index", node.index}, {"cores", node.cores}});
  for (const auto& [vendor, name, driver, memory_bytes] : host.gpus) {
    json["gpus"].push_back({{"vendor", vendor}, {"name", name}, {"driver", driver}, {"memory_bytes", memory_bytes}});
  }
  return json;
}

HostFacts read_host_facts_file(const std::filesystem::path& path) {
  try {
    return parse_host_facts({read_json(path), path.string()});
  } catch (InputError& error) {
    throw std::move(error).with_fix("on the machine to plan for, run: minke doctor --json > host.json");
  }
}

}  // namespace minke::doctor
