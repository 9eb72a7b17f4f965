#include "doctor/report.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "doctor/host_json.h"

namespace minke::doctor {
namespace {

std::string_view verdict_name(Verdict verdict) {
  return verdict == Verdict::Ok ? "ok" : verdict == Verdict::Note ? "note" : "warning";
}

std::string failure_text(std::string_view label, const Failure& failure) {
  std::string text = fmt::format("{}: {}", label, failure.title);
  if (failure.rank) text += fmt::format(", on rank {}", *failure.rank);
  if (!failure.during.empty()) text += fmt::format(", {}", failure.during);
  text += failure.survived ? ". The server carried on.\n" : ".\n";
  for (const auto& [line, quoted] : failure.evidence) text += fmt::format("  line {}: {}\n", line, quoted);
  return text + fmt::format("  cause: {}\n  fix: {}\n", failure.cause, failure.fix);
}

Json failure_json(const Failure& failure) {
  Json evidence = Json::array();
  for (const auto& [line, text] : failure.evidence) evidence.push_back({{"line", line}, {"text", text}});
  return {{"id", failure.id},
          {"title", failure.title},
          {"rank", failure.rank ? Json(*failure.rank) : Json()},
          {"during", failure.during},
          {"survived", failure.survived},
          {"evidence", std::move(evidence)},
          {"cause", failure.cause},
          {"fix", failure.fix}};
}

}  // namespace

std::string findings_text(std::span<const Finding> findings) {
  std::string text;
  for (const auto& [check, verdict, message, fix] : findings) {
    text += fmt::format("{:<9}{:<15}{}\n", verdict_name(verdict), check, log::escape_controls(message));
    if (!fix.empty()) text += fmt::format("{:<24}fix: {}\n", "", fix);
  }
  return text;
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  if (diagnosis.failures.empty()) {
    return "No failure was recognised in this log. Check that it holds both stdout and stderr, from every host.\n";
  }
  std::string text;
  for (const Failure& failure : diagnosis.failures) text += failure_text(text.empty() ? "found" : "\nalso", failure);
  if (diagnosis.follow_on_lines > 0) {
    text += fmt::format("\nLines that only show a process losing its peer: {}.\n", diagnosis.follow_on_lines);
  }
  return text;
}

std::string findings_json(const HostFacts& host, std::span<const Finding> findings) {
  Json json = host_facts_json(host);
  json["ok"] = !std::ranges::contains(findings, Verdict::Warning, &Finding::verdict);
  for (const auto& [check, verdict, message, fix] : findings) {
    json["findings"].push_back(
        {{"check", check}, {"verdict", verdict_name(verdict)}, {"message", message}, {"fix", fix}});
  }
  return dump_json(json, 2) + "\n";
}

std::string diagnosis_json(const Diagnosis& diagnosis) {
  Json failures = Json::array();
  for (const Failure& failure : diagnosis.failures) failures.push_back(failure_json(failure));
  const Json json = {{"recognised", diagnosis.recognised()},
                     {"failures", std::move(failures)},
                     {"follow_on_lines", diagnosis.follow_on_lines}};
  return dump_json(json, 2) + "\n";
}

}  // namespace minke::doctor
