#pragma once

#include <span>
#include <string>

#include "base/host.h"
#include "doctor/finding.h"
#include "doctor/log/diagnosis.h"

namespace minke::doctor {

// For a terminal.
std::string findings_text(std::span<const Finding> findings);
std::string diagnosis_text(const Diagnosis& diagnosis);

// For scripts. The first is also a file of host facts.
std::string findings_json(const HostFacts& host, std::span<const Finding> findings);
std::string diagnosis_json(const Diagnosis& diagnosis);

}  // namespace minke::doctor
