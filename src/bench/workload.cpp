#include "bench/workload.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/bytes.h"
#include "base/error.h"
#include "base/split.h"

namespace minke::bench {
namespace {

constexpr int kMostPromptTokens = 1 << 20;
constexpr int kMostClients = 256;  // each is a thread, a socket and curl's own descriptors

Workload prefill(int tokens) { return {.rate = Rate::Prompt, .added = {{tokens}}}; }

Workload stream(int depth) { return {.rate = Rate::Decode, .added = {{depth}}, .output_tokens = 96}; }

// The prompts' lengths are spread evenly from 40 to 90.
Workload batch(int clients) {
  Workload workload{.output_tokens = 48};
  for (int i = 0; i < clients; ++i) workload.added.push_back({40 + 51 * (2 * i + 1) / (2 * clients)});
  return workload;
}

Workload agents(int clients) {
  return {.shared_tokens = 600, .added = std::vector(clients, std::vector{30, 60}), .output_tokens = 24};
}

struct WorkloadKind {
  std::string_view name;
  Workload (*make)(int size);
  int most;
  std::string_view usual_sizes;
};

constexpr std::array kWorkloadKinds{
    WorkloadKind{"prefill", prefill, kMostPromptTokens, "512,1500,4096"},
    WorkloadKind{"stream", stream, kMostPromptTokens, "40,4096"},
    WorkloadKind{"batch", batch, kMostClients, "32"},
    WorkloadKind{"agents", agents, kMostClients, "8"},
};

void add_workloads(std::string_view text, std::vector<Workload>& workloads) {
  if (text == "sweep") text = "batch:1,2,4,8,16,32,64";
  const std::string_view name = text.substr(0, text.find(':'));
  const auto* kind = std::ranges::find(kWorkloadKinds, name, &WorkloadKind::name);
  const auto sizes = kind == kWorkloadKinds.end()
                         ? std::vector<std::string_view>()
                         : split_any(name == text ? kind->usual_sizes : text.substr(name.size() + 1), ",");
  if (sizes.empty()) {
    throw InputError("'{:.80}' is not a workload.", text)
        .with_fix("use prefill, stream, batch or agents, with sizes as in prefill:512,1024 or without, or sweep.");
  }
  for (const std::string_view written : sizes) {
    const int64_t size = parse_size(written).value_or(0);
    if (size < 1 || size > kind->most) {
      throw InputError("The size of {} must be a whole number from 1 to {}, not '{:.80}'.", name, kind->most, written);
    }
    workloads.push_back(kind->make(static_cast<int>(size)));
    workloads.back().name = fmt::format("{}:{}", name, size);
  }
}

}  // namespace

int Workload::context() const {
  int longest = 0;
  for (const std::vector<int>& turns : added) longest = std::max(longest, std::reduce(turns.begin(), turns.end()));
  return shared_tokens + longest + output_tokens;
}

std::vector<Workload> parse_workloads(std::span<const std::string> names) {
  std::vector<Workload> workloads;
  for (const std::string& name : names) add_workloads(name, workloads);
  if (names.empty()) {
    for (const WorkloadKind& kind : kWorkloadKinds) add_workloads(kind.name, workloads);
  }
  return workloads;
}

}  // namespace minke::bench
