#include "cli/serve.h"

#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include <malloc.h>

#include "api/server.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/console.h"
#include "cli/launch.h"
#include "cli/signals.h"
#include "cli/slow_load.h"
#include "cli/stages.h"
#include "cli/watchdog.h"
#include "engine/engine.h"
#include "options/parse.h"
#include "weights/source.h"

namespace minke {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWatchInterval{50};
// How long a stuck server goes on telling clients and probes why it is about to exit.
constexpr std::chrono::milliseconds kLastWords{1500};

std::unique_ptr<Executor> load(const Deployment& deployment, const TensorFiles* tensors) {
  const StepLimits& limits = deployment.limits;
  log::info("Loading {} ({}): {} of weights, {} in all", deployment.model.architecture, deployment.backend->describe(),
            format_bytes(deployment.memory.weights_total()), format_bytes(deployment.memory.total()));
  log::info("The context is {} tokens, the KV pool holds {}, and {} requests can run at once", limits.context,
            limits.pages * kPageTokens, limits.sequences);

  // What parsing the tokenizer and the headers has freed is not in the plan.
  malloc_trim(0);
  Progress progress("Loading weights");
  SlowLoad slow_load;
  const auto report = [&](uint64_t done, uint64_t total) {
    if (const auto warning = slow_load.warning(done, total)) {
      progress.hide();
      log::warning("{}", *warning);
    }
    progress.update(done, total);
  };
  const auto source = tensors != nullptr ? checkpoint_weights(*tensors) : dummy_weights();
  return deployment.backend->bind(deployment.model.program, limits, *source, report);
}

EngineOptions engine_options(const Settings& settings, const Deployment& deployment) {
  EngineOptions options{.limits = deployment.limits,
                        .prefix_cache = !settings.disable_radix_cache,
                        .max_queued = settings.max_queued_requests,
                        .speculation = deployment.speculation};
  if (settings.chunked_prefill_size) options.chunk_seconds.reset();
  return options;
}

// A prefill across a page boundary and a decode step with room for a draft, so that no user's request is the first to
// meet a kernel.
void warm_up(Engine& engine, int context) {
  log::info("Warming up: every op runs on a short prompt and a decode step");
  Request request{.prompt = std::vector<TokenId>(std::clamp(context - 3, 1, kPageTokens + 3)),
                  .sampler = {.temperature = 1, .top_p = 0.9F},
                  .logprobs = LogprobOptions{.top = 1}};
  request.max_new_tokens = std::min(3, context - static_cast<int>(request.prompt.size()));

  const auto finished = std::make_shared<std::promise<Update>>();
  engine.submit(std::move(request), [finished](Update update) {
    if (update.finish) finished->set_value(std::move(update));
  });
  if (const Update last = finished->get_future().get(); last.finish == Finish::Failed) {
    throw std::runtime_error("The model failed its first steps: " + last.failure);
  }

  const auto flushed = std::make_shared<std::promise<void>>();
  engine.flush_cache([flushed](bool) { flushed->set_value(); });
  flushed->get_future().get();
}

void drain(ApiServer& server, double seconds) {
  log::info("Stopping: requests in flight have {} s to finish, and another signal ends them now", seconds);
  const auto start = Clock::now();
  while (!server.drain(kWatchInterval)) {
    if (stop_signals() < 2 && seconds_since(start) < seconds) continue;
    log::warning("Aborting the requests that are left");
    return;
  }
}

// An engine that is stuck can be neither joined nor destroyed.
[[noreturn]] void exit_past_engine(int status) { std::_Exit(status); }

void give_up(ApiServer& server, const std::string& reason) {
  announce("error: " + reason);
  server.fail(reason);
  std::this_thread::sleep_for(kLastWords);
  exit_past_engine(kExitFailed);
}

bool has_requests(const Engine& engine) {
  const EngineStatus status = engine.status();
  return status.running + status.waiting > 0;
}

}  // namespace

int run_serve(std::span<const std::string> arguments) {
  exit_on_stop_signals();
  explain_fatal_signals();
  Stages stages;
  const Settings settings = parse_settings(arguments);
  set_log_level(settings.log_level);

  // These outlive the server, which uses them until it is destroyed.
  std::optional<Launch> launch;
  std::unique_ptr<Executor> executor;
  std::optional<Engine> engine;
  ApiServer server(settings);
  // Scripts wait for this line and the last, so neither depends on the log level.
  announce("Listening on " + server.url());
  const Watchdog watchdog(
      settings, [&] { return has_requests(*engine); }, [&](const std::string& reason) { give_up(server, reason); });

  launch.emplace(settings, read_host_facts(), Weightless::Refuse);
  if (launch->plan().problems.empty()) {
    if (launch->download_bytes() > 0) stages.enter(stage::kDownloading);
    launch->fetch_weights();
  }
  const Plan& plan = launch->plan();
  if (!plan.problems.empty()) {
    print_problems(plan.problems);
    return kExitRefused;
  }
  for (const std::string& note : plan.notes) log::warning("{}", note);

  stages.enter(stage::kLoading);
  executor = load(*plan.deployment, launch->tensors());
  stages.enter(stage::kWarmingUp);
  engine.emplace(*executor, engine_options(settings, *plan.deployment));
  warm_up(*engine, plan.deployment->limits.context);

  stages.finish();
  count_stop_signals();
  server.serve(launch->served_model(*engine));
  announce("The server is fired up and ready to roll!");

  while (stop_signals() == 0 && engine->status().healthy) std::this_thread::sleep_for(kWatchInterval);
  drain(server, settings.drain_timeout);
  if (!engine->status().healthy) throw std::runtime_error("The engine failed; the log above says why.");
  server.stop();
  exit_past_engine(kExitFine);
}

}  // namespace minke
