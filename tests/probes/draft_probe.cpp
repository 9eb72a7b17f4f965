// Takes the flags of `serve`, and shows what the draft pass computes while the scheduler serves requests.
//
// A line of standard input is a request: how many tokens to generate, then the prompt. It is answered by a line
// "draft NTH POSITION TOKEN LOGPROB..." for each guess, and then "reply CACHED TOKEN...".

#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/ranges.h>

#include "cli/console.h"
#include "cli/launch.h"
#include "engine/scheduler.h"
#include "options/parse.h"
#include "weights/source.h"

namespace minke {
namespace {

// For one request at a time.
class Eavesdropper final : public Executor {
 public:
  Eavesdropper(Executor& inner, int vocabulary) : inner_(inner), scores_(vocabulary) {
    for (TokenId token = 0; token < vocabulary; ++token) scores_[token].token = token;
  }

  void submit(Step& step) override {
    if (step.pass == Pass::Main) guesses_ = 0;
    const bool guessing = step.pass == Pass::Draft && !step.outputs.empty();
    if (guessing) {
      step.outputs.front().want_logprobs = true;
      step.outputs.front().asked = scores_;
    }
    inner_.submit(step);
    inner_.wait();
    if (guessing) print(step.runs.front(), step.outputs.front());
  }

  void wait() override {}
  void copy_page(PageId from, PageId to) override { inner_.copy_page(from, to); }

 private:
  void print(const SequenceRun& run, const Output& output) {
    fmt::print("draft {} {} {}", guesses_++, run.position + run.tokens.size() - 1, output.chosen.token);
    for (const TokenLogprob& score : scores_) fmt::print(" {}", score.logprob);
    fmt::print("\n");
  }

  Executor& inner_;
  std::vector<TokenLogprob> scores_;
  int guesses_ = 0;
};

void serve(Scheduler& scheduler, Ticket ticket, const std::string& line) {
  // Hot enough that the shared noise makes about half of a random layer's drafts right.
  Request request{.sampler = {.temperature = 4, .seed = ticket}};
  std::istringstream numbers(line);
  numbers >> request.max_new_tokens;
  request.prompt.assign(std::istream_iterator<TokenId>(numbers), {});
  scheduler.add(ticket, std::move(request));
  while (scheduler.busy()) {
    scheduler.prepare_step();
    scheduler.run_step();
  }
  fmt::print("reply {}", scheduler.updates().back().second.cached_tokens);
  for (const auto& [owner, update] : scheduler.updates()) {
    for (const ScoredToken& scored : update.output) fmt::print(" {}", scored.token);
  }
  fmt::print("\n");
  scheduler.updates().clear();
}

int run(const Settings& settings) {
  Launch launch(settings, read_host_facts(), Weightless::Refuse);
  print_problems(launch.plan().problems);
  if (!launch.plan().problems.empty()) return kExitRefused;

  const Deployment& deployment = *launch.plan().deployment;
  const Program& program = deployment.model.program;
  const auto executor =
      deployment.backend->bind(program, deployment.limits, *checkpoint_weights(*launch.tensors()), {});
  Eavesdropper eavesdropper(*executor, program.vocabulary);
  Scheduler scheduler(eavesdropper, {.limits = deployment.limits, .speculation = deployment.speculation});
  Ticket ticket = 0;
  for (std::string line; std::getline(std::cin, line);) serve(scheduler, ++ticket, line);
  return kExitFine;
}

}  // namespace
}  // namespace minke

int main(int count, char** arguments) try {
  return minke::run(minke::parse_settings(std::vector<std::string>(arguments + 1, arguments + count)));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
