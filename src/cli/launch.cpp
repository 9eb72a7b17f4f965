#include "cli/launch.h"

#include <algorithm>

#include "api/context.h"
#include "cli/format_flags.h"
#include "plan/speculation.h"

namespace minke {
namespace {

SamplingDefaults read_sampling_defaults(const Config& config) {
  const auto read = [&](std::string_view key, double least, double most) -> std::optional<double> {
    if (!config.has(key)) return std::nullopt;
    const double value = config.number(key);
    if (value >= least && value <= most) return value;
    throw InputError("{} in {} must be from {} to {}, not {}.", key, config.name(), least, most, value)
        .with_fix("correct it, or add --sampling-defaults openai.");
  };
  const int top_k = static_cast<int>(read("top_k", -1, 1 << 30).value_or(0));
  return {.temperature = read("temperature", 0, 1e6),
          .top_p = read("top_p", 1e-9, 1),
          .top_k = top_k > 0 ? std::optional(top_k) : std::nullopt,
          .min_p = read("min_p", 0, 1),
          .repetition_penalty = read("repetition_penalty", 1e-9, 2)};
}

bool holds_only_configs(const std::filesystem::path& folder) {
  return std::ranges::none_of(std::filesystem::directory_iterator(folder), [](const auto& entry) {
    const std::string name = entry.path().filename();
    return name.contains(".safetensors") || name.ends_with(".bin") || name.ends_with(".gguf") || name.ends_with(".pth");
  });
}

}  // namespace

Launch::Launch(const Settings& settings, const HostFacts& host, Weightless weightless)
    : settings_(settings), host_(host) {
  attempt(findings_.problems, "flags", [&] { const api::Context checks_request_defaults(settings); });
  bool sizing_only = false;
  const bool has_config = attempt(findings_.problems, "model", [&] {
    read_configs();
    sizing_only = weightless == Weightless::Size && wants_weights() && !folder_->gguf() &&
                  !folder_->weights_are_remote() && holds_only_configs(folder_->path());
  });
  const bool has_formats = has_config && read_formats();
  if (sizing_only) {
    findings_.notes.emplace_back("Planned from config.json alone; serve also needs the weights and the tokenizer.");
  } else if (has_config) {
    if (has_formats && wants_weights()) attempt(findings_.problems, "weights", [&] { read_weight_headers(); });
    if (!settings_.skip_tokenizer_init) attempt(findings_.problems, "tokenizer", [&] { read_text(); });
  }
  std::vector<TokenId>& ends = described_.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
  replan();

  // This asks the hub about every shard, which is not worth the wait if the model is refused anyway.
  if (!plan_.problems.empty() || host_.elsewhere) return;
  for (ModelFolder* folder : remote_folders()) {
    attempt(plan_.problems, "download", [&] { download_bytes_ += folder->check_weight_download(); });
  }
}

void Launch::fetch_weights() {
  const std::vector<ModelFolder*> folders = remote_folders();
  if (folders.empty()) return;
  if (attempt(findings_.problems, "download", [&] { std::ranges::for_each(folders, &ModelFolder::fetch_weights); })) {
    attempt(findings_.problems, "weights", [&] { read_weight_headers(); });
  }
  replan();
}

ServedModel Launch::served_model(Engine& engine) const {
  const Deployment& deployment = *plan_.deployment;
  ServedModel served = described_;
  served.engine = &engine;
  if (text_) {
    served.tokenizer = &text_->tokenizer;
    served.chat_template = &text_->chat_template;
  }
  served.context = deployment.limits.context;
  served.vocabulary = deployment.model.program.vocabulary;
  served.pool_tokens = deployment.limits.pages * kPageTokens;
  served.max_running_requests = deployment.limits.sequences;
  served.request_bounds = deployment.memory.request_bounds;
  served.architectures = {deployment.model.architecture};
  std::erase_if(served.end_tokens, [&](TokenId token) { return token >= served.vocabulary; });
  return served;
}

// Those whose weights are wanted, and are still to be downloaded.
std::vector<ModelFolder*> Launch::remote_folders() {
  std::vector<ModelFolder*> folders{&*folder_};
  if (draft_ && draft_->wants_weights()) folders.push_back(&draft_->folder());
  std::erase_if(folders, [&](const ModelFolder* folder) { return !wants_weights() || !folder->weights_are_remote(); });
  return folders;
}

void Launch::read_configs() {
  const bool own_tokenizer = !settings_.skip_tokenizer_init && settings_.tokenizer_path == settings_.model_path;
  folder_.emplace(settings_.model_path,
                  ModelParts{.config = true,
                             .tokenizer = own_tokenizer,
                             .weights = wants_weights(),
                             .prefer_gguf = settings_.load_format == "gguf"},
                  settings_.revision, settings_.download_dir);
  if (!settings_.revision.empty() && !folder_->is_from_hub()) {
    findings_.notes.emplace_back("--revision is without effect, because the model is not from the hub.");
  }
  if (settings_.load_format == (folder_->gguf() ? "safetensors" : "gguf")) {
    findings_.notes.push_back(fmt::format("--load-format {} is without effect, because the model is in another format.",
                                          settings_.load_format));
  }
  const Config config = folder_->config(settings_.json_model_override_args);
  const Config generation = folder_->generation_config();
  for (const Config* source : {&config, &generation}) {
    for (const int token : source->counts("eos_token_id")) described_.end_tokens.push_back(token);
  }
  if (settings_.sampling_defaults == "model") described_.sampling_defaults = read_sampling_defaults(generation);
  described_.model_type = config.text("model_type", "");
  if (wants_draft_checkpoint(settings_)) draft_.emplace(settings_);
  config_ = config;
}

// The config tells of quantised weights before any is downloaded.
bool Launch::read_formats() {
  std::vector<Problem> unread;
  const bool known = attempt(wants_weights() ? findings_.problems : unread, "weights",
                             [&] { scheme_ = folder_->gguf() ? Scheme{"gguf", "gguf"} : read_scheme(*config_); });
  if (!unread.empty()) findings_.notes.push_back(unread.front().message + " Dummy weights are unquantised.");
  if (!settings_.kt_weight_path.empty()) {
    attempt(findings_.problems, "weights", [&] { experts_.emplace(settings_.kt_weight_path); });
  }
  std::ranges::move(note_format_flags(settings_, scheme_, experts_ ? &*experts_ : nullptr),
                    std::back_inserter(findings_.notes));
  return known;
}

void Launch::read_text() {
  std::optional<ModelFolder> other;
  if (settings_.tokenizer_path != settings_.model_path) {
    other.emplace(settings_.tokenizer_path, ModelParts{.tokenizer = true}, "", settings_.download_dir);
  }
  text_ = load_model_text(other ? *other : *folder_, {settings_.chat_template, described_.model_type});
  described_.end_tokens.insert(described_.end_tokens.end(), text_->end_tokens.begin(), text_->end_tokens.end());
  findings_.notes.insert(findings_.notes.end(), text_->notes.begin(), text_->notes.end());
  if (draft_) draft_->check_vocabulary(text_->tokenizer);
}

void Launch::read_weight_headers() {
  tensors_ = folder_->open_weights(scheme_);
  if (tensors_ && experts_) tensors_ = experts_->replace_experts_of(std::move(tensors_));
  if (tensors_ && draft_ && draft_->wants_weights()) tensors_ = draft_->join(std::move(tensors_));
}

void Launch::replan() {
  plan_ = Plan();
  if (config_) {
    plan_ = make_plan({.settings = settings_,
                       .config = *config_,
                       .tensors = tensors_.get(),
                       .host = host_,
                       .tokenizer_bytes = text_ ? text_->bytes : 0,
                       .scheme = scheme_,
                       .experts = experts_ ? &experts_->files() : nullptr,
                       .draft_config = draft_ ? &draft_->config() : nullptr});
  }
  plan_.notes.insert(plan_.notes.end(), findings_.notes.begin(), findings_.notes.end());
  plan_.problems.insert(plan_.problems.end(), findings_.problems.begin(), findings_.problems.end());
  if (plan_.deployment) note_unreachable_end_tokens(plan_.deployment->model.program.vocabulary);
}

void Launch::note_unreachable_end_tokens(int vocabulary) {
  for (const TokenId token : described_.end_tokens) {
    if (token < vocabulary) continue;
    plan_.notes.push_back(
        fmt::format("The end token {} is not among the model's {} tokens, so it ends no reply.", token, vocabulary));
  }
}

}  // namespace minke
