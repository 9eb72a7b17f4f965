#include "backends/cpu/backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <fmt/ranges.h>

#include "backends/cpu/loader.h"
#include "backends/cpu/stages.h"
#include "base/error.h"
#include "base/log.h"
#include "program/walk.h"

namespace minke {
namespace cpu {
namespace {

// A program set up in `memory`, or only measured if that is null. Weights come first and scratch last.
class BoundProgram {
 public:
  BoundProgram(const Program& program, const StepLimits& limits, const Setup& setup, ThreadPool* pool,
               std::byte* memory)
      : carver_(memory), machine_(program, limits, setup, pool, carver_) {
    for (const Op& op : program.ops) {
      Carver scratch = carver_;
      stages_.push_back(std::visit([&](const auto& typed) { return make_stage(typed, machine_, scratch); }, op));
      bytes_ = std::max(bytes_, scratch.used());
    }
  }

  size_t bytes() const { return bytes_; }
  Machine& machine() { return machine_; }
  std::span<const Stage> stages() const { return stages_; }

 private:
  Carver carver_;
  Machine machine_;
  std::vector<Stage> stages_;
  size_t bytes_ = 0;
};

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Program& program, const StepLimits& limits, const Setup& setup, const WeightSource& source,
              const LoadProgress& progress)
      : first_node_(setup.teams.front().node),
        memory_(BoundProgram(program, limits, setup, nullptr, nullptr).bytes()),
        pool_(setup.teams),
        bound_(program, limits, setup, &pool_, memory_.bytes().data()) {
    place_on_nodes(setup.teams);
    load_weights(bound_.machine(), source, progress);
    // Only now, so that the loader's buffers are gone and do not add to the peak.
    make_resident(memory_.bytes().subspan(WeightStore::total_bytes(program)), pool_);
  }

  // The caller is one of the compute threads, so the work is done while it waits.
  void submit(Step& step) override { bound_.machine().begin(step); }

  void wait() override {
    if (first_node_ && std::exchange(caller_, std::this_thread::get_id()) != std::this_thread::get_id()) {
      run_this_thread_on(*first_node_);
    }
    const Machine& machine = bound_.machine();
    walk_ops(machine.program, machine.step().pass, [&](size_t op) { bound_.stages()[op](); });
  }

  void copy_page(PageId from, PageId to) override {
    const Machine& machine = bound_.machine();
    for (CacheId cache = 0; cache < std::ssize(machine.program.caches); ++cache) {
      for (int head = 0; head < machine.program.caches[cache].heads; ++head) {
        std::memcpy(machine.page(cache, to, head), machine.page(cache, from, head), machine.head_bytes(cache));
      }
    }
  }

 private:
  void place_on_nodes(std::span<const Team> teams) {
    bool placed = true;
    for (int team = 0; team < std::ssize(teams); ++team) {
      if (teams[team].node) placed &= prefer_node_for(bound_.machine().weights.memory_of(team), *teams[team].node);
    }
    if (!placed) log::warning("The system denied placing weights on NUMA nodes, so threads may read them from afar.");
  }

  std::optional<NumaNode> first_node_;
  std::thread::id caller_;
  Mapping memory_;
  ThreadPool pool_;
  BoundProgram bound_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Isa& isa, const CpuOptions& options)
      : isa_(isa.name),
        setup_{*isa.kernels, form_teams(options.threads, options.teams, options.nodes), options.deterministic} {}

  std::string describe() const override {
    const int threads = setup_.threads();
    return fmt::format("cpu, {} kernels, {} thread{}{}", isa_, threads, threads == 1 ? "" : "s",
                       setup_.teams.size() > 1 ? fmt::format(" in {} pools", setup_.teams.size()) : "");
  }

  Footprint measure(const Program& program, const StepLimits& limits) const override {
    Footprint footprint{.weights = std::vector<size_t>(program.weights.size()), .page = Machine::page_bytes(program)};
    std::ranges::transform(program.weights, footprint.weights.begin(), WeightStore::bytes);
    const size_t bytes = BoundProgram(program, limits, setup_, nullptr, nullptr).bytes();
    footprint.scratch =
        bytes - WeightStore::total_bytes(program) - footprint.page * limits.pages + RowTable::bytes(limits);
    for (int team = 0, teams = static_cast<int>(setup_.teams.size()); team < teams; ++team) {
      const auto& [threads, node] = setup_.teams[team];
      footprint.pools.push_back({node.transform([](const NumaNode& tied) { return tied.index; }), threads,
                                 WeightStore::total_bytes(program, team, teams)});
    }
    return footprint;
  }

  std::unique_ptr<Executor> bind(const Program& program, const StepLimits& limits, const WeightSource& source,
                                 const LoadProgress& progress) const override {
    return std::make_unique<CpuExecutor>(program, limits, setup_, source, progress);
  }

 private:
  std::string_view isa_;
  Setup setup_;
};

}  // namespace
}  // namespace cpu

std::vector<std::string_view> usable_cpu_isas(std::span<const cpu::Isa> sets) {
  std::vector<std::string_view> names;
  for (const cpu::Isa& isa : sets) {
    if (isa.kernels != nullptr) names.push_back(isa.name);
  }
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  for (const cpu::Isa& isa : options.sets) {
    if (isa.kernels == nullptr || (options.isa != "auto" && options.isa != isa.name)) continue;
    return std::make_unique<cpu::CpuBackend>(isa, options);
  }
  throw InputError("This CPU cannot run the {} kernels.", options.isa)
      .with_fix("leave out --cpu-isa, or choose from {}.", fmt::join(usable_cpu_isas(options.sets), ", "));
}

}  // namespace minke
