#include "cli/draft_files.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/quantised/scheme.h"
#include "checkpoint/view.h"
#include "plan/speculation.h"
#include "text/model_text.h"

namespace minke {
namespace {

// Models of one family rename a few control tokens.
constexpr double kMostRenamedShare = 0.02;

bool compares_tokenizers(const Settings& settings) {
  return drafter_of(settings) == Drafter::Model && !settings.skip_tokenizer_init;
}

}  // namespace

DraftFiles::DraftFiles(const Settings& settings)
    : settings_(settings),
      folder_(settings.speculative_draft_model_path,
              {.config = true, .tokenizer = compares_tokenizers(settings), .weights = settings.load_format != "dummy"},
              settings.speculative_draft_model_revision, settings.download_dir),
      config_(folder_.config("{}")) {}

bool DraftFiles::wants_weights() const { return wants_draft_weights(settings_, config_); }

void DraftFiles::check_vocabulary(const Tokenizer& tokenizer) const {
  if (!compares_tokenizers(settings_) || (folder_.gguf() == nullptr && !folder_.has_tokenizer_file())) return;
  const Tokenizer own = load_model_text(folder_, {}).tokenizer;
  const int common = std::min(own.size(), tokenizer.size());
  int renamed = 0;
  for (TokenId token = 0; token < common; ++token) renamed += own.bytes(token) != tokenizer.bytes(token) ? 1 : 0;
  if (renamed <= kMostRenamedShare * common) return;
  throw InputError("The draft model has another vocabulary: {} of {} ids stand for other text than the model's.",
                   renamed, common)
      .with_fix("use a draft model with the same tokenizer.");
}

std::unique_ptr<TensorFiles> DraftFiles::join(std::shared_ptr<const TensorFiles> model) const {
  const std::shared_ptr<const TensorFiles> draft =
      folder_.open_weights(folder_.gguf() != nullptr ? Scheme() : read_scheme(config_));
  if (!draft) return nullptr;
  std::vector<ViewedTensor> tensors;
  tensors.reserve(model->tensors().size() + draft->tensors().size());
  for (const TensorInfo& tensor : model->tensors()) tensors.push_back(passed_on(*model, tensor));
  for (const TensorInfo& tensor : draft->tensors()) {
    tensors.emplace_back(passed_on(*draft, tensor)).info.name.insert(0, kDraftPrefix);
  }
  return make_view(std::move(tensors), {std::move(model), draft});
}

}  // namespace minke
