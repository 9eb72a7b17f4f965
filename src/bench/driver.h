#pragma once

#include <vector>

#include "api/remote_server.h"
#include "bench/reply.h"

namespace minke::bench {

// Runs each client on a thread of its own, and returns all their replies. The first request that fails, or that takes
// more than `timeout` seconds, ends the others and is thrown.
std::vector<Reply> drive(const api::RemoteServer& server, const Prompts& prompts, int output_tokens, double timeout);

}  // namespace minke::bench
