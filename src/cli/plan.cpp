#include "cli/plan.h"

#include "cli/console.h"
#include "cli/launch.h"
#include "cli/plan_report.h"
#include "doctor/host_json.h"
#include "http/server.h"
#include "options/parse.h"

namespace minke {
namespace {

// Only a note: a plan is often made beside the server that it is to replace.
void note_unusable_port(const Settings& settings, Plan& plan) {
  try {
    const http::Server probe(settings.host, settings.port);
  } catch (const InputError& error) {
    plan.notes.push_back(fmt::format("{} serve would be refused while that lasts.", error.what()));
  }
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
  const auto print = std::erase(flags, "--json") > 0 ? print_plan_json : print_plan_text;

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
  Launch launch(settings, host, Weightless::Size);
  Plan& plan = launch.plan();
  if (!host.elsewhere) note_unusable_port(settings, plan);
  print({plan, host, launch.download_bytes(), plan.deployment ? plan_speed(*plan.deployment, host) : std::nullopt});
  return plan.problems.empty() ? kExitFine : kExitRefused;
}

}  // namespace minke
