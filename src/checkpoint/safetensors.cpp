#include "checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/json.h"
#include "base/open_files.h"
#include "base/split.h"
#include "checkpoint/quantised/modelslim_files.h"
#include "checkpoint/weight_file.h"

namespace minke {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

struct StoredType {
  std::string_view name;
  uint64_t bytes;
  DType dtype = DType::Other;
};

constexpr std::array<StoredType, 16> kStoredTypes{{{"BF16", 2, DType::BF16},
                                                   {"F16", 2, DType::F16},
                                                   {"F32", 4, DType::F32},
                                                   {"F64", 8},
                                                   {"F8_E4M3", 1},
                                                   {"F8_E5M2", 1},
                                                   {"F8_E8M0", 1},
                                                   {"BOOL", 1},
                                                   {"I8", 1},
                                                   {"U8", 1},
                                                   {"I16", 2},
                                                   {"U16", 2},
                                                   {"I32", 4},
                                                   {"U32", 4},
                                                   {"I64", 8},
                                                   {"U64", 8}}};

class Shard {
 public:
  explicit Shard(const fs::path& path) : file_(open_weight_file(path)) {}

  const std::string& path() const { return file_->name(); }
  void read(uint64_t offset, std::span<std::byte> out) const { file_->read(offset, out); }

  // Its tensors in file order. They cover the rest of the file exactly.
  std::vector<TensorInfo> read_header(uint32_t file) const {
    const std::string text = header_text();
    const Json header = parse_json(text, "The header of " + path());
    if (!header.is_object()) fail("its header is not a JSON object");

    uint64_t end = sizeof(uint64_t) + text.size();
    std::vector<TensorInfo> tensors;
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      tensors.push_back(read_entry(name, entry));
      tensors.back().file = file;
      tensors.back().offset += end;
    }
    std::ranges::sort(tensors, {}, [](const TensorInfo& tensor) { return std::pair(tensor.offset, tensor.bytes); });
    for (const TensorInfo& tensor : tensors) {
      if (tensor.offset != end)
        fail(fmt::format("{:.200} does not start where the tensor before it ends", tensor.name));
      end += tensor.bytes;
    }
    file_->require_bytes(end);
    if (file_->size() > end) fail(fmt::format("it has {} bytes and its header accounts for {}", file_->size(), end));
    return tensors;
  }

 private:
  std::string header_text() const {
    uint64_t length = 0;
    file_->require_bytes(sizeof length);
    read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length > kMaxHeaderBytes) fail("it does not start with a safetensors header");
    file_->require_bytes(sizeof length + length);
    std::string text(length, '\0');
    read(sizeof length, std::as_writable_bytes(std::span(text)));
    return text;
  }

  TensorInfo read_entry(const std::string& name, const Json& entry) const {
    const auto counts = [&](const char* key) {
      const auto list = entry.find(key);
      const auto is_count = [](const Json& item) {
        return item.is_number_unsigned() && item.get<uint64_t>() >> 62 == 0;
      };
      if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
        fail(fmt::format("{:.200} has no valid {}", name, key));
      }
      return list->get<std::vector<int64_t>>();
    };
    const auto dtype = entry.find("dtype");
    if (dtype == entry.end() || !dtype->is_string()) fail(fmt::format("{:.200} has no valid dtype", name));
    const auto range = counts("data_offsets");
    if (range.size() != 2 || range[0] > range[1]) fail(fmt::format("{:.200} has no valid data_offsets", name));

    TensorInfo tensor{.name = name, .dtype_name = dtype->get<std::string>(), .shape = counts("shape")};
    tensor.offset = range[0];
    tensor.bytes = range[1] - range[0];
    // A type that is not listed has no known size, and is refused by name if the model needs that tensor.
    const auto* type = std::ranges::find(kStoredTypes, tensor.dtype_name, &StoredType::name);
    if (type == kStoredTypes.end()) return tensor;
    tensor.dtype = type->dtype;
    uint64_t needed = type->bytes;
    bool overflows = false;
    for (const int64_t extent : tensor.shape) overflows |= __builtin_mul_overflow(needed, extent, &needed);
    if (overflows || needed != tensor.bytes) {
      fail(fmt::format("the {} bytes of {:.200} do not match its shape and type", tensor.bytes, name));
    }
    return tensor;
  }

  [[noreturn]] void fail(std::string_view cause) const { file_->fail(cause); }

  std::unique_ptr<WeightFile> file_;
};

class SafetensorsFiles final : public TensorFiles {
 public:
  SafetensorsFiles(const fs::path& folder, const std::vector<std::string>& names) {
    raise_open_file_limit();
    for (const std::string& name : names) {
      const auto file = static_cast<uint32_t>(shards_.size());
      for (TensorInfo& tensor : shards_.emplace_back(folder / name).read_header(file)) {
        tensors_.push_back(std::move(tensor));
      }
    }
    by_name_.reserve(tensors_.size());
    for (const TensorInfo& tensor : tensors_) {
      const auto [first, fresh] = by_name_.try_emplace(tensor.name, &tensor);
      if (fresh) continue;
      throw InputError("The tensor {:.200} is in both {} and {}.", tensor.name, shards_[first->second->file].path(),
                       shards_[tensor.file].path());
    }
  }

  std::span<const TensorInfo> tensors() const override { return tensors_; }

  const TensorInfo* find(std::string_view name) const override {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  void read(const TensorInfo& tensor, uint64_t offset, std::span<std::byte> out) const override {
    if (offset > tensor.bytes || out.size() > tensor.bytes - offset) {
      throw std::out_of_range("A read passes the end of " + tensor.name + ".");
    }
    shards_[tensor.file].read(tensor.offset + offset, out);
  }

 private:
  std::vector<Shard> shards_;
  std::vector<TensorInfo> tensors_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
};

std::vector<std::string> indexed_names(const fs::path& path) {
  if (!fs::exists(path)) return {};

  const Json index = read_json(path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) throw InputError("{} has no weight_map.", path.string());
  std::set<std::string> names;
  for (const Json& name : *map) {
    if (!name.is_string())
      throw InputError("The weight_map of {} holds something other than file names.", path.string());
    names.insert(name.get_ref<const std::string&>());
  }
  for (const std::string& name : names) {
    if (stays_inside_folder(name)) continue;
    throw InputError("{} names the shard {:.200}, which is outside the model's folder.", path.string(), name);
  }
  return {names.begin(), names.end()};
}

}  // namespace

bool stays_inside_folder(std::string_view name) {
  return !name.empty() && !name.starts_with('/') && !name.contains('\0') && !list_contains(name, "..", "/");
}

std::vector<std::string> safetensors_file_names(const fs::path& folder) {
  using namespace modelslim;
  const std::vector<std::string> own_indexes = files_in(folder, is_index);
  if (own_indexes.empty() && fs::exists(folder / kSafetensorsFile)) return {kSafetensorsFile};
  auto names = indexed_names(folder / (own_indexes.empty() ? kSafetensorsIndex : own_indexes.front()));
  if (std::ranges::none_of(names, is_shard)) {
    // An export may come with the index of the checkpoint that it was made from.
    std::vector<std::string> own_shards = files_in(folder, is_shard);
    if (own_shards.empty()) return names;
    names = std::move(own_shards);
  }
  for (std::string& name : files_in(folder, is_mtp_shard)) {
    if (!std::ranges::contains(names, name)) names.push_back(std::move(name));
  }
  return names;
}

std::unique_ptr<TensorFiles> open_safetensors(const fs::path& folder) {
  const auto names = safetensors_file_names(folder);
  if (names.empty()) {
    throw InputError("{} has neither {} nor {}.", folder.string(), kSafetensorsFile, kSafetensorsIndex)
        .with_fix("use a safetensors checkpoint, or add --load-format dummy for random weights.");
  }
  return open_safetensors(folder, names);
}

std::unique_ptr<TensorFiles> open_safetensors(const fs::path& folder, const std::vector<std::string>& names) {
  return std::make_unique<SafetensorsFiles>(folder, names);
}

}  // namespace minke
