#include "http/sse.h"

#include <utility>

namespace minke::http {

std::string event(std::string_view data) {
  std::string text;
  text.reserve(data.size() + 8);
  text.append("data: ").append(data).append("\n\n");
  return text;
}

std::vector<std::string> EventReader::read(std::string_view bytes) {
  std::vector<std::string> events;
  for (const char byte : bytes) {
    if (byte != '\n') {
      line_ += byte;
      continue;
    }
    if (line_.ends_with('\r')) line_.pop_back();
    if (line_.starts_with("data:")) {
      data_.append(line_, line_.starts_with("data: ") ? 6 : 5).push_back('\n');
    } else if (line_.empty() && !data_.empty()) {
      data_.pop_back();
      events.push_back(std::exchange(data_, {}));
    }
    line_.clear();
  }
  return events;
}

}  // namespace minke::http
