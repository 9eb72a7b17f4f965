#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/hub/settings.h"

namespace minke::hub {

struct Reply {
  long status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name; along redirects, the last value of each
  std::string failure;                         // why the exchange broke off, if it did
  bool worth_retrying = false;
  bool range_refused = false;  // the server can only send the file from its start

  std::string header(const std::string& name) const;
};

// Returns false to end the transfer.
using BodySink = std::function<bool(std::string_view bytes)>;

// HTTP to the hub, kept alive between requests. The token goes to the endpoint's own scheme, host and port only.
class Connection {
 public:
  explicit Connection(const Settings& settings);

  // The endpoint without any password in it, for messages.
  const std::string& name() const { return name_; }
  bool has_token() const { return !token_.empty(); }

  // `path` starts with a slash and is escaped.
  Reply head(const std::string& path, bool follow_redirects);
  // The sink sees only the body of a successful reply.
  Reply get(const std::string& path, uint64_t offset, const BodySink& sink);

 private:
  void prepare(const std::string& path);
  Reply perform();

  Settings settings_;
  std::string name_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but unreserved characters and those in `kept`.
std::string escape_url(std::string_view text, std::string_view kept = "");

}  // namespace minke::hub
