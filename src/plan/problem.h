#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace minke {

// A reason not to start.
struct Problem {
  std::string code;  // stable, for scripts; docs/starting.md lists them
  std::string message;
  std::string fix;  // empty if the message says it all
};

// Runs one check and returns whether it passed. A failure joins the problems, so that the other checks still run.
template <class Check>
bool attempt(std::vector<Problem>& problems, std::string_view code, Check&& check) {
  try {
    check();
    return true;
  } catch (const InputError& error) {
    problems.push_back({std::string(code), error.what(), error.fix()});
  } catch (const std::filesystem::filesystem_error& error) {
    problems.push_back(
        {std::string(code), fmt::format("{} cannot be used: {}.", error.path1().string(), error.code().message()), ""});
  }
  return false;
}

}  // namespace minke
