#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "doctor/log/conditions.h"

namespace minke::doctor {

// How far a line is from the root of a failure.
enum class Role {
  Cause,     // says what went wrong
  Signal,    // the process died, and the line does not say why
  Fatal,     // an error that ended the process; a Cause just after it is its explanation
  Suspect,   // counts if there is none of the above, and the server did not carry on
  FollowOn,  // what the other processes print once one is gone
  Warning,   // not a failure, but may lead to one
  Harmless,  // may hold any words, and is skipped
};

// In lines that are not blank: about one Python traceback.
inline constexpr uint64_t kNearby = 100;

// Patterns are those of PatternSet.
struct Signature {
  std::string_view id;  // stable, for scripts; docs/troubleshooting.md lists them
  Role role = Role::Cause;
  std::string_view lines;
  bool (*condition)(const Clues&) = nullptr;
  // If either is given, the line counts only `within` so many lines after the one or before the other.
  std::string_view after;
  std::string_view before;
  uint64_t within = kNearby;
  std::string_view title;
  std::string_view cause;  // if empty, what the line says after "error: "
  std::string_view fix;    // if empty, what the `before` line says after "fix: "
};

// Heads the traceback with which a rank dies. That makes a Suspect in it Fatal.
inline constexpr std::string_view kLastTraceback = "hit an exception";
inline constexpr std::string_view kException = "error: | error$ | exception: ";

inline constexpr std::string_view kUnknownError = "unknown-error";
// Names the rank of a failure whose own line does not.
inline constexpr std::string_view kDeadRank = "dead-rank";

// A line belongs to the first that matches it, so the specific come before the general.
std::span<const Signature> signatures();

// The parts of that table.
std::vector<Signature> accelerator_signatures();
std::vector<Signature> cluster_signatures();
std::vector<Signature> software_signatures();

// A part of a server's life, which lasts from one of its `lines` to another stage's.
struct Stage {
  std::string_view during;  // such as "while loading weights"; empty between stages
  std::string_view lines;
  bool serving = false;
  Signature stall;  // what it means if the log ends here; none if its id is empty
};

std::span<const Stage> stages();

}  // namespace minke::doctor
