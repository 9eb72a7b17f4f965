#include "checkpoint/model_folder.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "checkpoint/gguf/configs.h"
#include "checkpoint/gguf/tensors.h"
#include "checkpoint/gguf/variants.h"
#include "checkpoint/hub/repository.h"
#include "checkpoint/model_config.h"
#include "checkpoint/quantised/modelslim_files.h"
#include "checkpoint/quantised/quantised.h"
#include "checkpoint/safetensors.h"

namespace minke {
namespace {

constexpr uint64_t kLargestSmallFile = 256 * kMiB;

std::unique_ptr<hub::Repository> open_repository(const std::string& id, const std::string& revision,
                                                 const std::string& download_dir, const std::string& known_file) {
  if (std::filesystem::exists(id)) {
    throw InputError("{} is a file, and a model is a folder or a .gguf file.", id)
        .with_fix("name the folder that holds {}, or add --load-format gguf if this is GGUF.", known_file);
  }
  if (!hub::is_model_id(id)) {
    throw InputError("{:.200} is neither a folder nor a Hugging Face id of the form owner/name.", id);
  }
  if (!stays_inside_folder(revision)) throw InputError("'{:.80}' is not the name of a revision.", revision);
  return std::make_unique<hub::Repository>(hub::read_settings(download_dir), id, revision, known_file);
}

class HubFile final : public WeightFile {
 public:
  HubFile(hub::Repository& repository, const std::string& id, const hub::RemoteFile& file)
      : WeightFile(fmt::format("{} of {}", file.name, id), file.bytes), repository_(repository), file_(file) {}

  void read(uint64_t offset, std::span<std::byte> out) const override { repository_.read(file_, offset, out); }

 private:
  hub::Repository& repository_;
  hub::RemoteFile file_;
};

}  // namespace

ModelFolder::ModelFolder(const std::string& name, ModelParts parts, const std::string& revision,
                         const std::string& download_dir) {
  const size_t colon = std::filesystem::exists(name) ? std::string::npos : name.rfind(':');
  const std::string variant = colon == std::string::npos ? "" : name.substr(colon + 1);
  path_ = id_ = name.substr(0, colon);
  if (std::filesystem::is_directory(path_)) {
    find_local_gguf(parts, variant);
  } else if (variant.empty() &&
             (gguf::has_gguf_extension(id_) || (parts.prefer_gguf && std::filesystem::exists(id_)))) {
    if (!std::filesystem::exists(id_)) throw InputError("There is no file {:.300}.", id_);
    path_ = path_.parent_path();
    open_gguf(std::filesystem::path(id_).filename());
  } else {
    repository_ = open_repository(id_, revision.empty() ? "main" : revision, download_dir,
                                  parts.config ? "config.json" : "tokenizer.json");
    path_ = repository_->snapshot();
    if (!variant.empty() || (parts.prefer_gguf && !remote_variants().empty())) {
      find_remote_gguf(variant);
    } else {
      fetch_configs(parts);
    }
  }
}

ModelFolder::~ModelFolder() = default;

Config ModelFolder::config(std::string_view overrides) const {
  return gguf_ ? gguf::model_config(*gguf_, overrides) : read_model_config(path_, overrides);
}

Config ModelFolder::generation_config() const {
  return gguf_ ? gguf::generation_config(*gguf_) : read_generation_config(path_);
}

std::unique_ptr<TensorFiles> ModelFolder::open_weights(const Scheme& scheme) const {
  if (gguf_) return gguf::open_tensors(gguf_);
  return weights_are_remote() ? nullptr : open_quantised(open_safetensors(path_), scheme);
}

void ModelFolder::find_local_gguf(ModelParts parts, const std::string& variant) {
  const bool has_other_format = parts.weights  ? has(kSafetensorsFile) || has(kSafetensorsIndex)
                                : parts.config ? has("config.json")
                                               : has_tokenizer_file();
  if (variant.empty() && has_other_format && !parts.prefer_gguf) return;
  const auto variants = gguf::Variants::in_folder(path_);
  if (variant.empty() && variants.empty()) return;
  const auto chosen = variants.find(variant);
  if (!chosen) variants.refuse(id_, variant);
  open_gguf(*chosen);
}

void ModelFolder::find_remote_gguf(const std::string& variant) {
  if (variant.empty()) remote_variants().refuse(id_, variant);
  if (const auto cached = gguf::Variants::in_folder(path_).find(variant)) return open_gguf(*cached);
  if (repository_->offline()) {
    throw InputError("{}:{:.80} is not in the cache, and HF_HUB_OFFLINE forbids downloading it.", id_, variant);
  }
  const gguf::Variants variants = remote_variants();
  const auto chosen = variants.find(variant);
  if (!chosen) variants.refuse(id_, variant);
  open_gguf(*chosen);
}

gguf::Variants ModelFolder::remote_variants() const {
  if (repository_->offline()) return gguf::Variants::in_folder(path_);
  std::vector<std::string> names = repository_->list_files();
  std::erase_if(names, [](const std::string& name) { return !stays_inside_folder(name); });
  return gguf::Variants(names);
}

void ModelFolder::open_gguf(const std::string& name) {
  gguf_names_ = gguf::part_names(name);
  std::vector<std::unique_ptr<WeightFile>> files;
  files.reserve(gguf_names_.size());
  for (const std::string& part : gguf_names_) {
    files.push_back(!repository_ || has(part) ? open_weight_file(path_ / part)
                                              : std::make_unique<HubFile>(*repository_, id_, describe(part)));
  }
  gguf_ = std::make_shared<const gguf::Checkpoint>(std::move(files));
}

std::string ModelFolder::tokenizer_file() const {
  const bool can_ask = !has_tokenizer_file() && !repository_->offline();
  const auto exists = [&](const std::string& name) {
    return can_ask ? repository_->describe(name).has_value() : has(name);
  };
  return !exists("tokenizer.json") && exists("tiktoken.model") ? "tiktoken.model" : "tokenizer.json";
}

void ModelFolder::fetch_configs(ModelParts parts) {
  std::vector<std::string> needed;
  std::vector<std::string> wanted;
  if (parts.config) {
    needed.emplace_back("config.json");
    wanted.emplace_back("generation_config.json");
  }
  if (parts.tokenizer) {
    needed.push_back(tokenizer_file());
    wanted.insert(wanted.end(), {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
                                 "chat_template.json", "additional_chat_templates/tool_use.jinja"});
  }

  // A download of the whole repository leaves no record of the optional files that it does not have.
  const bool has_needed = std::ranges::all_of(needed, [&](const std::string& name) { return has(name); });
  if (has_needed && (repository_->offline() || !weights_are_remote())) return;

  // The needed files come last, so that an interrupted download never looks complete.
  if (parts.weights) wanted.emplace_back(kSafetensorsIndex);
  if (repository_->offline()) {
    wanted.clear();
  } else if (parts.config) {
    std::ranges::move(find_modelslim_files(), std::back_inserter(wanted));
  }
  wanted.insert(wanted.end(), needed.begin(), needed.end());
  fetch_small_files(wanted);
  for (const std::string& name : needed) {
    if (!has(name)) refuse_missing(name);
  }
}

// Returns the small ones. Their names vary, so the repository is listed, unless it is clearly of the usual kind.
std::vector<std::string> ModelFolder::find_modelslim_files() {
  using namespace modelslim;
  const auto exists = [&](const char* name) { return has(name) || repository_->describe(name); };
  if (!exists(kDescription) && (exists(kSafetensorsIndex) || exists(kSafetensorsFile))) return {};
  std::vector<std::string> small_files{kDescription, kIndex};
  for (const std::string& name : repository_->list_files()) {
    if (name.contains('/') || !stays_inside_folder(name) || std::ranges::contains(small_files, name)) continue;
    if (is_description(name) || is_index(name)) small_files.push_back(name);
    if (is_shard(name) || is_mtp_shard(name)) modelslim_shards_.push_back(name);
  }
  if (std::ranges::none_of(modelslim_shards_, is_shard)) modelslim_shards_.clear();
  return small_files;
}

bool ModelFolder::weights_are_remote() const {
  if (!repository_ || has_weights_) return false;
  has_weights_ = std::ranges::all_of(weight_names(), [&](const std::string& name) { return has(name); });
  return !has_weights_;
}

uint64_t ModelFolder::check_weight_download() {
  remote_weights_.clear();
  for (const std::string& name : weight_names()) {
    if (!has(name)) remote_weights_.push_back(describe(name));
  }
  return repository_->check_room_for(remote_weights_);
}

void ModelFolder::fetch_weights() {
  if (remote_weights_.empty()) check_weight_download();
  log::info("Downloading {} of weights to {}", format_bytes(repository_->check_room_for(remote_weights_)),
            path_.string());
  repository_->download(remote_weights_);
  if (gguf_) open_gguf(std::string(gguf_names_.front()));
}

bool ModelFolder::has(const std::string& name) const { return std::filesystem::exists(path_ / name); }

std::vector<std::string> ModelFolder::weight_names() const {
  if (gguf_) return gguf_names_;
  std::vector<std::string> names = modelslim_shards_.empty() ? safetensors_file_names(path_) : modelslim_shards_;
  if (names.empty()) names = {kSafetensorsFile};
  return names;
}

hub::RemoteFile ModelFolder::describe(const std::string& name) const {
  auto file = repository_->describe(name);
  if (!file) refuse_missing(name);
  return std::move(*file);
}

// Many repositories of GGUF files also have some of the original's small files.
void ModelFolder::refuse_missing(const std::string& name) const {
  if (gguf_names_.empty()) {
    if (const gguf::Variants variants = remote_variants(); !variants.empty()) variants.refuse(id_, "");
  }
  throw InputError("{} has no {}.", id_, name);
}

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
