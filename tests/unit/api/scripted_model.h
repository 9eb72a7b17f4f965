#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>

#include "api/served_model.h"
#include "engine/engine.h"
#include "text/tokenizer.h"
#include "text/tokenizer_spec.h"

namespace minke {

inline Tokenizer byte_tokenizer() {
  TokenizerSpec spec;
  for (int byte = 0; byte < 256; ++byte) spec.vocabulary.add(byte, std::string(1, static_cast<char>(byte)), true);
  return Tokenizer(std::move(spec));
}

// Continues any one-token prompt with a script, a byte a token, and then with the end token.
class ScriptedExecutor : public Executor {
 public:
  static constexpr TokenId kEnd = 0;
  static constexpr char kPoison = '\1';  // in its place the logits are not finite
  static constexpr char kPause = '\2';   // the step that yields it waits for resume()

  explicit ScriptedExecutor(std::string script) : script_(std::move(script)) {}

  void wait_for_pause() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return paused_; });
  }

  void resume() {
    const std::lock_guard lock(mutex_);
    resumed_ = true;
    changed_.notify_all();
  }

 private:
  void submit(Step& step) override {
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const char byte = script_[std::min<size_t>(step.runs[i].position, script_.size())];
      if (byte == kPause) pause();
      step.outputs[i].chosen = {.token = static_cast<unsigned char>(byte)};
      step.outputs[i].finite = byte != kPoison;
    }
  }

  void wait() override {}
  void copy_page(PageId, PageId) override {}

  void pause() {
    std::unique_lock lock(mutex_);
    paused_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return resumed_; });
  }

  std::string script_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool paused_ = false;
  bool resumed_ = false;
};

struct ScriptedModel {
  static constexpr int kContext = 256;

  explicit ScriptedModel(std::string script) : executor(std::move(script)) {}
  ~ScriptedModel() { executor.resume(); }

  ServedModel served() {
    return {.engine = &engine,
            .tokenizer = &tokenizer,
            .context = kContext,
            .vocabulary = 256,
            .end_tokens = {ScriptedExecutor::kEnd}};
  }

  Tokenizer tokenizer = byte_tokenizer();
  ScriptedExecutor executor;
  Engine engine{executor, {.limits = {.tokens = 16, .sequences = 4, .context = kContext, .pages = 64}}};
};

}  // namespace minke
