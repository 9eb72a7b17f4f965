#include "checkpoint/model_folder.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/repository.h"
#include "checkpoint/safetensors.h"

namespace minke {
namespace {

constexpr uint64_t kLargestSmallFile = 256 * kMiB;

std::unique_ptr<hub::Repository> open_repository(const std::string& id, const std::string& revision,
                                                 const std::string& download_dir, const std::string& known_file) {
  if (std::filesystem::exists(id)) {
    throw InputError("{} is a file, and a model is a folder.", id)
        .with_fix("name the folder that holds {}.", known_file);
  }
  if (!hub::is_model_id(id)) {
    throw InputError("{:.200} is neither a folder nor a Hugging Face id of the form owner/name.", id);
  }
  if (!stays_inside_folder(revision)) throw InputError("'{:.80}' is not the name of a revision.", revision);
  return std::make_unique<hub::Repository>(hub::read_settings(download_dir), id, revision, known_file);
}

}  // namespace

ModelFolder::ModelFolder(const std::string& folder_or_id, ModelParts parts, const std::string& revision,
                         const std::string& download_dir)
    : id_(folder_or_id), path_(folder_or_id) {
  if (std::filesystem::is_directory(path_)) return;

  std::vector<std::string> needed;
  std::vector<std::string> wanted;
  if (parts.config) {
    needed.emplace_back("config.json");
    wanted.emplace_back("generation_config.json");
  }
  if (parts.tokenizer) {
    needed.emplace_back("tokenizer.json");
    wanted.insert(wanted.end(), {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
                                 "chat_template.json", "additional_chat_templates/tool_use.jinja"});
  }
  repository_ = open_repository(id_, revision.empty() ? "main" : revision, download_dir, needed.front());
  path_ = repository_->snapshot();

  // A download of the whole repository leaves no record of the optional files that it does not have.
  const bool has_needed = std::ranges::all_of(needed, [&](const std::string& name) { return has(name); });
  if (has_needed && (repository_->offline() || !weights_are_remote())) return;

  // The needed files come last, so that an interrupted download never looks complete.
  if (parts.weights) wanted.emplace_back(kSafetensorsIndex);
  if (repository_->offline()) wanted.clear();
  wanted.insert(wanted.end(), needed.begin(), needed.end());
  fetch_small_files(wanted);
  for (const std::string& name : needed) {
    if (!has(name)) throw InputError("{} has no {}.", id_, name);
  }
}

ModelFolder::~ModelFolder() = default;

bool ModelFolder::weights_are_remote() const {
  if (!repository_) return false;
  const auto names = safetensors_file_names(path_);
  return names.empty() || !std::ranges::all_of(names, [&](const std::string& name) { return has(name); });
}

uint64_t ModelFolder::check_weight_download() {
  auto names = safetensors_file_names(path_);
  if (names.empty()) names = {kSafetensorsFile};
  remote_weights_.clear();
  for (const std::string& name : names) {
    if (has(name)) continue;
    auto file = repository_->describe(name);
    if (!file) throw InputError("{} has no {}, and minke reads only safetensors weights.", id_, name);
    remote_weights_.push_back(std::move(*file));
  }
  return repository_->check_room_for(remote_weights_);
}

void ModelFolder::fetch_weights() {
  if (remote_weights_.empty()) check_weight_download();
  log::info("Downloading {} of weights to {}", format_bytes(repository_->check_room_for(remote_weights_)),
            path_.string());
  repository_->download(remote_weights_);
}

bool ModelFolder::has(const std::string& name) const { return std::filesystem::exists(path_ / name); }

void ModelFolder::fetch_small_files(const std::vector<std::string>& names) {
  std::vector<hub::RemoteFile> files;
  for (const std::string& name : names) {
    auto file = has(name) ? std::nullopt : repository_->describe(name);
    if (!file) continue;
    if (file->bytes > kLargestSmallFile) {
      throw InputError("{} of {} has {}, past the limit of {}.", name, id_, format_bytes(file->bytes),
                       format_bytes(kLargestSmallFile));
    }
    files.push_back(std::move(*file));
  }
  if (files.empty()) return;
  repository_->check_room_for(files);
  log::info("Downloading the configuration of {}", id_);
  repository_->download(files);
}

}  // namespace minke
