#include "plan/plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/ranges.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/other_cpu.h"
#include "backends/reference/backend.h"
#include "base/bytes.h"
#include "plan/self_test.h"
#include "plan/speculation.h"
#include "program/biases.h"
#include "program/precision.h"

namespace minke {
namespace {

std::optional<DType> dtype_named(std::string_view name) {
  if (name == "bfloat16") return DType::BF16;
  if (name == "float16" || name == "half") return DType::F16;
  if (name == "float32" || name == "float") return DType::F32;
  return std::nullopt;
}

constexpr std::array<std::pair<std::string_view, Quantization>, 2> kQuantizations{
    {{"w8a8_int8", Quantization::W8A8}, {"w4a8", Quantization::W4A8}}};

Quantization quantization_named(std::string_view name) {
  for (const auto& [known, quantization] : kQuantizations) {
    if (name == known) return quantization;
  }
  return Quantization::AsStored;
}

std::optional<CacheType> cache_type_named(std::string_view name) {
  if (name == "bf16" || name == "bfloat16") return CacheType::BF16;
  if (name == "int16") return CacheType::Int16;
  if (name == "int8" || name.starts_with("fp8")) return CacheType::Int8;
  return std::nullopt;
}

std::string describe_available(const HostFacts& host) {
  const std::string budget = format_bytes(memory_budget(host));
  if (!host.cgroup_binds_memory()) return fmt::format("this host has {} available", budget);
  return fmt::format("this container may use {} (cgroup limit {})", budget,
                     format_bytes(host.cgroup_memory->limit_bytes));
}

class Planner {
 public:
  explicit Planner(const PlanInput& input) : input_(input), settings_(input.settings) {}

  Plan run() && {
    if (!settings_.without_effect.empty()) note("Without effect: {}.", fmt::join(settings_.without_effect, ", "));
    // Where the fix is to leave a flag out, planning goes on without it, and so checks that fix.
    if (!attempt(plan_.problems, "device", [&] { choose_backend(); })) {
      settings_.cpu_isa = "auto";
      backend_ = cpu_backend(settings_.cpu_isa);
    }
    if (!attempt(plan_.problems, "model", [&] { describe_model(); })) return std::move(plan_);
    attempt(plan_.problems, "weights", [&] { check_weights(); });
    if (!attempt(plan_.problems, "context", [&] { check_context(); })) settings_.context_length.reset();

    const auto lay_out = [&] { choose_layouts(model_.program, precision_, input_.tensors); };
    if (!attempt(plan_.problems, "weights", lay_out)) return std::move(plan_);
    if (!attempt(plan_.problems, "device", [&] { test_kernels(); })) return std::move(plan_);
    note_ignored_dtype();
    Sizing sizing = sizer(model_.program).choose(settings_, model_.context);
    if (sizing.fits) {
      note_reductions(sizing.limits);
      sizing.memory.request_bounds =
          bound_requests(sizing.limits, input_.host.available_bytes() - sizing.memory.total());
    } else {
      report_shortfall(sizing.memory.total());
    }
    plan_.deployment.emplace(std::move(model_), std::move(backend_), sizing.limits, std::move(sizing.memory),
                             speculation_);
    return std::move(plan_);
  }

 private:
  template <class... Args>
  void note(fmt::format_string<Args...> text, Args&&... args) {
    plan_.notes.push_back(fmt::format(text, std::forward<Args>(args)...));
  }

  void choose_backend() {
    if (settings_.device == "reference") {
      if (settings_.kt_cpuinfer || settings_.kt_threadpool_count || settings_.cpu_isa != "auto") {
        note("--kt-cpuinfer, --kt-threadpool-count and --cpu-isa are without effect on --device reference.");
      }
      backend_ = make_reference_backend();
      return;
    }
    const int cores = input_.host.usable_cores();
    threads_ = settings_.kt_cpuinfer.value_or(cores);
    if (threads_ > cores) {
      note("--kt-cpuinfer {} is more than the physical cores that this process may use ({}), which can slow it down.",
           threads_, cores);
    }
    backend_ = cpu_backend(settings_.cpu_isa);
  }

  std::unique_ptr<Backend> cpu_backend(std::string_view isa) const {
    return make_cpu_backend({.threads = threads_,
                             .isa = std::string(isa),
                             .teams = settings_.kt_threadpool_count.value_or(0),
                             .nodes = input_.host.nodes,
                             .deterministic = settings_.enable_deterministic_inference,
                             .sets = input_.host.elsewhere ? cpu::instruction_sets_with(input_.host.instruction_sets)
                                                           : input_.cpu_kernels});
  }

  // Settles on the best of the allowed kernels that computes this model's layouts correctly.
  void test_kernels() {
    if (settings_.device == "reference" || input_.host.elsewhere) return;
    const bool automatic = settings_.cpu_isa == "auto";
    std::vector<std::string_view> failed;
    for (const std::string_view isa : usable_cpu_isas(input_.cpu_kernels)) {
      if (!automatic && isa != settings_.cpu_isa) continue;
      const auto one_thread = make_cpu_backend({.isa = std::string(isa), .sets = input_.cpu_kernels});
      if (!passes_self_test(*one_thread, model_.program)) {
        failed.push_back(isa);
        continue;
      }
      if (!failed.empty()) {
        note("The {} kernels gave wrong results in their self-test, so the slower {} kernels run.",
             fmt::join(failed, " and "), isa);
      }
      backend_ = cpu_backend(isa);
      return;
    }
    throw InputError("The {} kernels gave wrong results in their self-test.", fmt::join(failed, " and "))
        .with_fix("{}", automatic ? "try another machine, or another build of minke." : "leave out --cpu-isa.");
  }

  void describe_model() {
    const Config& config = input_.config;
    model_ = build_model(config);
    speculation_ = plan_speculation({settings_, config, input_.draft_config, input_.tensors}, model_, plan_.notes);
    precision_ = {.assumed = dtype_named(config.text("dtype", config.text("torch_dtype", ""))).value_or(DType::BF16),
                  .dtype = dtype_named(settings_.dtype),
                  .quantization = quantization_named(settings_.quantization),
                  .cache = cache_type_named(settings_.kv_cache_dtype)};
    if (settings_.kv_cache_dtype.starts_with("fp8")) {
      note("--kv-cache-dtype {} gives an int8 cache, which is as small and, on a CPU, faster and more accurate.",
           settings_.kv_cache_dtype);
    }
    precision_.assumed_coding = [this](const WeightPart& part) { return assumed_coding(part); };
  }

  std::optional<Coding> assumed_coding(const WeightPart& part) const {
    const bool replaced = input_.experts != nullptr && is_routed_expert(part.tensor);
    const TensorInfo* expert = replaced ? input_.experts->find(part.tensor) : nullptr;
    if (expert == nullptr) return input_.scheme.assumed_coding(part.tensor, static_cast<int>(part.shape.back()));
    return expert->dtype == DType::Coded ? std::optional(expert->coding) : std::nullopt;
  }

  void check_weights() {
    if (input_.tensors == nullptr) return;
    if (input_.scheme.adds_biases()) attach_biases(model_.program, *input_.tensors);
    check_tensors(model_.program, *input_.tensors, input_.config.name());
  }

  void check_context() {
    if (settings_.context_length.value_or(0) <= model_.context) return;
    if (settings_.allow_longer_context) {
      return note("The model was made for {} positions, so its output may be poor beyond them.", model_.context);
    }
    throw InputError("--context-length {} is more than the {} positions that the model was made for.",
                     *settings_.context_length, model_.context)
        .with_fix("leave out --context-length, or extend the model's RoPE with --json-model-override-args.");
  }

  void note_ignored_dtype() {
    if (!precision_.dtype || precision_.dtype == DType::F32) return;
    const Layout other = precision_.dtype == DType::BF16 ? Layout::F16 : Layout::BF16;
    const auto is_other = [&](const Weight& weight) {
      return weight.format.layout == other && weight.kind != WeightKind::LatentProjection;
    };
    if (std::ranges::none_of(model_.program.weights, is_other)) return;
    note("The weights stay in {}, as they are stored; --dtype {} narrows only float32 ones.", layout_name(other),
         settings_.dtype);
  }

  Sizer sizer(const Program& program) const {
    return {*backend_, program, threads_, input_.tokenizer_bytes, memory_budget(input_.host)};
  }

  void note_reductions(const StepLimits& limits) {
    const int wanted_context = settings_.context_length.value_or(model_.context);
    const int pool = limits.pages * kPageTokens;
    if (pool + kPageTokens <= settings_.max_total_tokens.value_or(0)) {
      note("The KV pool holds {} tokens, not {}, because {}.", pool, *settings_.max_total_tokens,
           describe_available(input_.host));
    }
    if (limits.context < wanted_context && settings_.max_total_tokens) {
      note("The context is {} tokens, not {}, because the KV pool holds no more.", limits.context, wanted_context);
    } else if (limits.context < wanted_context) {
      const int longest = sizer(model_.program).longest_context(settings_, wanted_context).value_or(0);
      note("The context is {} tokens, not {}, because {}{}.", limits.context, wanted_context,
           describe_available(input_.host),
           longest > limits.context ? fmt::format("; --context-length {} would use nearly all of it", longest) : "");
    }
    if (limits.sequences < settings_.max_running_requests.value_or(0)) {
      note("At most {} requests run at once, not {}: each needs a page of the pool and a token of the step.",
           limits.sequences, *settings_.max_running_requests);
    }
  }

  void report_shortfall(uint64_t needed) {
    plan_.problems.push_back({"memory",
                              fmt::format("{} needs {} of RAM and {}.", settings_.model_path, format_bytes(needed),
                                          describe_available(input_.host)),
                              fix_for_shortfall()});
  }

  Program laid_out(const Precision& precision) const {
    Program program = model_.program;
    choose_layouts(program, precision, input_.tensors);
    return program;
  }

  // Each change that it offers has been planned, and fits.
  std::string fix_for_shortfall() const {
    std::vector<std::string> fixes;
    const auto offer = [&](std::string_view change, const Program& program, const Settings& settings) {
      const Sizing sizing = sizer(program).choose(settings, model_.context);
      if (sizing.fits) fixes.push_back(fmt::format("{} ({})", change, format_bytes(sizing.memory.total())));
      return sizing.memory.total();
    };
    const auto offer_shorter_context = [&](std::string_view change, const Program& program) {
      if (!settings_.context_length) return;
      Settings shorter = settings_;
      shorter.context_length = sizer(program).longest_context(settings_, *settings_.context_length);
      if (!shorter.context_length) return;
      offer(fmt::format("{}use --context-length {}", change, *shorter.context_length), program, shorter);
    };

    offer_shorter_context("", model_.program);
    if (settings_.chunked_prefill_size) {
      Settings chunked = settings_;
      chunked.chunked_prefill_size.reset();
      offer("leave out --chunked-prefill-size", model_.program, chunked);
    }
    if (settings_.max_running_requests) {
      Settings fewer = settings_;
      fewer.max_running_requests.reset();
      offer("leave out --max-running-requests", model_.program, fewer);
    }
    if (settings_.context_length && precision_.cache != CacheType::Int8) {
      Precision narrower = precision_;
      narrower.cache = CacheType::Int8;
      offer("add --kv-cache-dtype int8", laid_out(narrower), settings_);
    }
    std::string remark;
    // Fewer bits are offered only if nothing else would do.
    for (const auto& [name, quantization] : kQuantizations) {
      if (quantization <= precision_.quantization || (quantization == Quantization::W4A8 && !fixes.empty())) continue;
      Precision smaller = precision_;
      smaller.quantization = quantization;
      const Program quantised = laid_out(smaller);
      const uint64_t needed = offer(fmt::format("add --quantization {}", name), quantised, settings_);
      if (fixes.empty()) offer_shorter_context(fmt::format("add --quantization {} and ", name), quantised);
      remark = fmt::format("; even with --quantization {} this one needs {}", name, format_bytes(needed));
    }
    if (fixes.empty()) return fmt::format("make more memory available, or use a smaller model{}.", remark);
    return fmt::format("{}.", fmt::join(fixes, ", or "));
  }

  const PlanInput& input_;
  Settings settings_;
  Plan plan_;
  Model model_;
  std::optional<Speculation> speculation_;
  Precision precision_;
  std::unique_ptr<Backend> backend_;
  int threads_ = 1;
};

}  // namespace

uint64_t memory_budget(const HostFacts& host) {
  const uint64_t available = host.available_bytes();
  return available - std::min(available, std::clamp(available / 20, 32 * kMiB, 4 * kGiB));
}

Plan make_plan(const PlanInput& input) { return Planner(input).run(); }

}  // namespace minke
