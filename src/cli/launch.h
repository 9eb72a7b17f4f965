#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "api/served_model.h"
#include "base/host.h"
#include "checkpoint/ktransformers/expert_folder.h"
#include "checkpoint/model_folder.h"
#include "cli/draft_files.h"
#include "options/settings.h"
#include "plan/plan.h"
#include "text/model_text.h"

namespace minke {

// Whether a folder that holds no weights is a problem, or is sized from its config.json.
enum class Weightless { Refuse, Size };

// Gathers all that a plan is made from, and makes it. `plan` prints the result and `serve` carries it out, so both
// meet the same checks. Whatever is wrong with the input ends up among the plan's problems.
class Launch {
 public:
  // Downloads small files at most, and reads no weight.
  Launch(const Settings& settings, const HostFacts& host, Weightless weightless);

  Plan& plan() { return plan_; }
  uint64_t download_bytes() const { return download_bytes_; }

  // Downloads the weights that are not here yet, and plans again now that their headers can be read.
  void fetch_weights();

  // Null for dummy weights.
  const TensorFiles* tensors() const { return tensors_.get(); }
  ServedModel served_model(Engine& engine) const;

 private:
  bool wants_weights() const { return settings_.load_format != "dummy"; }
  std::vector<ModelFolder*> remote_folders();
  void read_configs();
  bool read_formats();
  void read_text();
  void read_weight_headers();
  void replan();
  void note_unreachable_end_tokens(int vocabulary);

  const Settings& settings_;
  HostFacts host_;
  std::optional<ModelFolder> folder_;
  std::optional<Config> config_;
  Scheme scheme_;
  std::optional<ExpertFolder> experts_;
  std::optional<DraftFiles> draft_;
  std::optional<ModelText> text_;
  std::unique_ptr<TensorFiles> tensors_;
  ServedModel described_;  // the part that the configs and the tokenizer supply
  uint64_t download_bytes_ = 0;
  Plan findings_;  // notes and problems from reading the files
  Plan plan_;
};

}  // namespace minke
