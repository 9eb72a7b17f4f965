#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace minke::http {

inline constexpr std::string_view kEventStream = "text/event-stream";

// A blank line and not a comment, since some clients parse every other line as JSON.
inline constexpr std::string_view kEventHeartbeat = "\n";

// A server-sent event. `data` holds no line break.
std::string event(std::string_view data);

// Splits a stream of server-sent events that arrives in arbitrary pieces.
class EventReader {
 public:
  // Returns the data of each event that `bytes` completes.
  std::vector<std::string> read(std::string_view bytes);

 private:
  std::string line_;
  std::string data_;
};

}  // namespace minke::http
