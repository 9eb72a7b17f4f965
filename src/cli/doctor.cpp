#include "cli/doctor.h"

#include <array>

#include "backends/cpu/backend.h"
#include "bench/machine_limits.h"
#include "cli/console.h"
#include "doctor/device_checks.h"
#include "doctor/host_checks.h"
#include "doctor/report.h"
#include "doctor/storage.h"

namespace minke {
namespace {

constexpr std::string_view kDoctorHelp = R"(usage: minke doctor [--model MODEL] [--json]
       minke doctor --log FILE [--json]

Check this host, or find the first real failure in a log of SGLang or minke.

  --model MODEL  Measure the storage under this model or folder (default: the download cache)
  --log FILE     Explain this log instead; - is standard input
  --json         Print one JSON object. That of a host is what minke plan --host-facts reads
)";

constexpr auto kDoctorFlags =
    std::to_array<CommandFlag>({{"--model --model-path"}, {"--log"}, {"--json", CommandFlag::Takes::Nothing}});

std::string examine_host(const std::filesystem::path& storage, bool json) {
  HostFacts host = read_host_facts();
  for (const std::string_view name : usable_cpu_isas()) host.instruction_sets.emplace_back(name);
  host.memory_bandwidth = bench::measure_bandwidth(host.usable_cores(), host.available_bytes());
  const auto driver_trouble = doctor::ask_nvidia_driver(host.gpus);

  std::vector<doctor::Finding> findings = doctor::check_host(host, "/");
  findings.push_back(doctor::check_storage(storage));
  if (driver_trouble) findings.push_back(*driver_trouble);
  for (doctor::Finding& finding : doctor::check_devices(host.gpus, "/")) findings.push_back(std::move(finding));
  return json ? doctor::findings_json(host, findings) : doctor::findings_text(findings);
}

std::string explain_log(const std::string& path, bool json) {
  const doctor::Diagnosis diagnosis = doctor::diagnose_file(path);
  return json ? doctor::diagnosis_json(diagnosis) : doctor::diagnosis_text(diagnosis);
}

}  // namespace

std::span<const CommandFlag> doctor_flags() { return kDoctorFlags; }

int run_doctor(std::span<const std::string> arguments) {
  const CommandFlags flags("doctor", kDoctorFlags, arguments, CommandFlags::Others::Refuse);
  if (flags.wants_help()) {
    fmt::print("{}", kDoctorHelp);
    return kExitFine;
  }
  if (flags.all("--log").size() > 1) {
    throw InputError("--log takes one file.").with_fix("join several with cat, and pipe them to minke doctor --log -");
  }
  if (flags.has("--log") && flags.has("--model")) {
    throw InputError("--model is for checking the host and --log explains a log; give only one.");
  }
  const bool json = flags.has("--json");
  const auto log = flags.text("--log");
  fmt::print("{}", log ? explain_log(*log, json) : examine_host(doctor::storage_of(flags.text("--model")), json));
  return kExitFine;
}

}  // namespace minke
