#include "cli/private_server.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "cli/console.h"

namespace minke {
namespace {

constexpr std::string_view kListeningLine = "Listening on ";
constexpr std::string_view kReadyLine = "The server is fired up";

pid_t spawn_self(std::vector<std::string> words, const Descriptor& log) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  const pid_t process = fork();
  if (process < 0) throw std::system_error(errno, std::generic_category(), "Cannot start the server");
  if (process > 0) return process;
  // In a group of its own, it does not get the Ctrl-C that is meant for one reply.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(log.get(), STDERR_FILENO);
  execv("/proc/self/exe", pointers.data());
  _exit(kExitFailed);
}

std::optional<std::string> read_log_line(const Descriptor& log) {
  std::string line;
  for (char byte = 0; read(log.get(), &byte, 1) == 1; line += byte) {
    if (byte == '\n') return line;
  }
  return std::nullopt;
}

}  // namespace

PrivateServer::PrivateServer(std::span<const std::string> flags) {
  std::vector<std::string> words = {"minke", "serve"};
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {"--host", "127.0.0.1", "--port", "0", "--drain-timeout", "0"});

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "Cannot start the server");
  Descriptor log(ends[0]);
  process_ = spawn_self(std::move(words), Descriptor(ends[1]));

  std::string address;
  while (const std::optional<std::string> line = read_log_line(log)) {
    if (line->starts_with(kReadyLine)) {
      url_ = address;
      break;
    }
    if (line->starts_with(kListeningLine)) {
      address = line->substr(kListeningLine.size());
    } else {
      std::fputs((*line + '\n').c_str(), stderr);
    }
  }
  log_reader_ = std::jthread([log = std::move(log)] {
    while (const std::optional<std::string> line = read_log_line(log)) {
      if (line->contains("error: ")) std::fputs((*line + '\n').c_str(), stderr);
    }
  });
}

PrivateServer::~PrivateServer() { stop(); }

int PrivateServer::stop() {
  if (const pid_t process = std::exchange(process_, 0)) {
    // One that never came up is exiting already, and a signal could replace its status.
    if (url_) kill(process, SIGTERM);
    int status = 0;
    waitpid(process, &status, 0);
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : kExitFailed;
  }
  return status_;
}

}  // namespace minke
