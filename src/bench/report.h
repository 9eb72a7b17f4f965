#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/remote_server.h"
#include "bench/machine_limits.h"
#include "bench/prompts.h"
#include "bench/speed_limit.h"
#include "bench/statistics.h"

namespace minke::bench {

// What is known of a server that runs on this machine.
struct LocalModel {
  std::string backend;
  int vocabulary = 0;
  ModelCost cost;
  MachineLimits machine;
};

struct Setup {
  std::vector<api::RemoteServer> servers;
  std::optional<LocalModel> local;  // the first server's
  TokenRange token_range;
  uint64_t seed = 0;
  int repeats = 1;
  double timeout = 0;  // seconds for one request
};

// How one server did on one workload. There are samples only if it was not skipped and did not fail.
struct Outcome {
  Samples samples;
  std::string skipped;  // why
  std::string error;
};

struct Result {
  std::string workload;
  std::optional<SpeedLimit> limit;  // of the local model
  std::vector<Outcome> outcomes;    // by server
};

// A table is its head, then the rows of each result as it comes.
std::string table_head(const Setup& setup);
std::string table_rows(const Result& result);

std::string json_report(const Setup& setup, std::span<const Result> results);

}  // namespace minke::bench
