#include "checkpoint/gguf/tensors.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/half.h"
#include "checkpoint/gguf/configs.h"
#include "checkpoint/gguf/tensor_names.h"
#include "checkpoint/gguf/types.h"

namespace minke::gguf {
namespace {

constexpr size_t kMaxTensors = 1 << 19;  // with each expert's counted apart; Kimi-K2 has 70,000

using ByteSpan = std::span<std::byte>;

// Copies a range of a tensor whose heads have to be put together, each by `fill(head, bytes)`.
void read_by_head(uint64_t head_bytes, uint64_t offset, ByteSpan out, auto fill) {
  std::vector<std::byte> head(head_bytes);
  while (!out.empty()) {
    fill(offset / head_bytes, ByteSpan(head));
    const uint64_t count = std::min<uint64_t>(out.size(), head_bytes - offset % head_bytes);
    std::memcpy(out.data(), head.data() + offset % head_bytes, count);
    out = out.subspan(count);
    offset += count;
  }
}

void store_floats(std::span<const float> numbers, DType dtype, ByteSpan out) {
  if (dtype == DType::F32) return void(std::memcpy(out.data(), numbers.data(), out.size()));
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint16_t bits = dtype == DType::BF16 ? to_bf16(numbers[i]) : to_f16(numbers[i]);
    std::memcpy(&out[i * sizeof bits], &bits, sizeof bits);
  }
}

// ik_llama.cpp writes a stack of matrices as one tall one.
bool holds_matrices(const TensorInfo& tensor, int64_t count, int64_t rows, int64_t columns) {
  return tensor.shape == std::vector{count, rows, columns} || tensor.shape == std::vector{count * rows, columns};
}

class GgufTensors final : public TensorFiles {
 public:
  explicit GgufTensors(std::shared_ptr<const Checkpoint> checkpoint)
      : checkpoint_(std::move(checkpoint)), widths_(head_widths(*checkpoint_)) {
    for (const auto& [name, stored] : checkpoint_->tensors()) present(name);
    by_name_.reserve(tensors_.size());
    for (const TensorInfo& tensor : tensors_) {
      if (by_name_.emplace(tensor.name, &tensor).second) continue;
      checkpoint_->file(tensor.file).fail(fmt::format("it holds {} in two forms", tensor.name));
    }
  }

  std::span<const TensorInfo> tensors() const override { return tensors_; }

  const TensorInfo* find(std::string_view name) const override {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  void read(const TensorInfo& tensor, uint64_t offset, ByteSpan out) const override {
    if (offset > tensor.bytes || out.size() > tensor.bytes - offset) {
      throw std::out_of_range("A read passes the end of " + tensor.name + ".");
    }
    if (const auto halves = latent_halves_.find(tensor.name); halves != latent_halves_.end()) {
      read_joined(tensor, halves->second, offset, out);
    } else if (is_interleaved(tensor.name)) {
      read_deinterleaved(tensor, offset, out);
    } else {
      checkpoint_->file(tensor.file).read(tensor.offset + offset, out);
    }
  }

  void read_codes(const TensorInfo& tensor, int first_row, int rows, CodedRows& out) const override {
    const Type& type = *types_.at(tensor.dtype_name);
    const uint64_t row_bytes = tensor.shape.back() / type.numbers * type.bytes;
    const auto blocks = std::make_unique_for_overwrite<uint8_t[]>(rows * row_bytes);
    read(tensor, first_row * row_bytes, std::as_writable_bytes(std::span(blocks.get(), rows * row_bytes)));
    out.reshape(type.coding, rows, static_cast<int>(tensor.shape.back()));
    type.decode(blocks.get(), out);
  }

 private:
  // kv_b_proj as newer files hold it: each head's key rows, transposed, and each head's value rows.
  struct LatentHalves {
    TensorInfo keys;
    TensorInfo values;
  };

  void present(const std::string& name) {
    TensorInfo tensor = describe(name);
    if (name == "rope_freqs.weight" || name.ends_with(".attn_v_b.weight")) return;
    if (name.ends_with(".attn_k_b.weight")) return join_latent_halves(tensor);
    tensor.name = hugging_face_name(name);
    if (tensor.name.contains(kAnyExpert)) return unstack(tensor, name);
    if (is_interleaved(tensor.name)) {
      check_shape(widths_.key > 0 && widths_.key % 2 == 0 && tensor.shape.front() % widths_.key == 0, tensor, name);
    }
    tensors_.push_back(std::move(tensor));
  }

  TensorInfo describe(const std::string& name) {
    const auto found = checkpoint_->tensors().find(name);
    if (found == checkpoint_->tensors().end()) throw InputError("{} has no tensor {}.", checkpoint_->name(), name);
    const StoredTensor& stored = found->second;
    const Type* type = find_type(stored.type);
    if (type == nullptr) {
      throw InputError("The tensor {} of {} is stored as {}, which minke does not read.", name,
                       checkpoint_->file(stored.file).name(), type_name(stored.type))
          .with_fix("use a variant whose tensors are all among {}.", readable_type_names());
    }
    types_.emplace(type->name, type);
    TensorInfo tensor{name,         type->dtype, std::string(type->name), stored.shape, stored.file, stored.offset,
                      stored.bytes, type->coding};
    check_shape(type->dtype != DType::Coded || tensor.shape.size() > 1, tensor, name);
    return tensor;
  }

  void check_shape(bool fits, const TensorInfo& tensor, std::string_view name) const {
    if (!fits) checkpoint_->file(tensor.file).fail(fmt::format("the shape of {} does not fit its keys and type", name));
  }

  void unstack(const TensorInfo& stack, std::string_view name) {
    const size_t star = stack.name.find('*');
    const std::string ending = stack.name.substr(star + 1);
    const std::vector<std::string> parts = ending == ".gate_up_proj.weight"
                                               ? std::vector<std::string>{".gate_proj.weight", ".up_proj.weight"}
                                               : std::vector{ending};
    const int64_t experts = stack.shape.front();
    check_shape(stack.shape.size() == 3 && stack.shape[1] % parts.size() == 0, stack, name);
    if (tensors_.size() + experts * parts.size() > kMaxTensors) {
      throw InputError("{} has more than {} matrices of experts.", checkpoint_->name(), kMaxTensors);
    }
    TensorInfo matrix = stack;
    matrix.shape = {stack.shape[1] / std::ssize(parts), stack.shape[2]};
    matrix.bytes = stack.bytes / experts / parts.size();
    for (int64_t expert = 0; expert < experts; ++expert) {
      for (const std::string& part : parts) {
        matrix.name = stack.name.substr(0, star) + std::to_string(expert) + part;
        tensors_.push_back(matrix);
        matrix.offset += matrix.bytes;
      }
    }
  }

  void join_latent_halves(const TensorInfo& keys) {
    const std::string layer = keys.name.substr(0, keys.name.rfind("attn_k_b"));
    if (checkpoint_->tensors().contains(layer + "attn_kv_b.weight")) return;
    const TensorInfo values = describe(layer + "attn_v_b.weight");
    const int64_t heads = checkpoint_->metadata().count(checkpoint_->key("attention.head_count"));
    const int64_t rank = values.shape.back();
    const int64_t plain = widths_.key - widths_.rotated;
    check_shape(holds_matrices(keys, heads, rank, plain), keys, keys.name);
    check_shape(holds_matrices(values, heads, widths_.value, rank), values, values.name);

    // Blocks that run down the columns have no place in a Coding, so such halves are joined as floats.
    TensorInfo joined{.name = hugging_face_name(layer + "attn_kv_b.weight"),
                      .dtype = keys.dtype == values.dtype && keys.dtype != DType::Coded ? keys.dtype : DType::F32,
                      .dtype_name = keys.dtype_name,
                      .shape = {heads * (plain + widths_.value), rank},
                      .file = keys.file};
    joined.bytes = joined.shape[0] * rank * element_bytes(joined.dtype);
    latent_halves_.emplace(joined.name, LatentHalves{keys, values});
    tensors_.push_back(std::move(joined));
  }

  void read_joined(const TensorInfo& tensor, const LatentHalves& halves, uint64_t offset, ByteSpan out) const {
    const size_t rank = tensor.shape.back();
    const size_t plain = halves.keys.shape.back();
    const size_t value_count = widths_.value * rank;
    std::vector<float> transposed(rank * plain);
    std::vector<float> rows(transposed.size() + value_count);
    read_by_head(rows.size() * element_bytes(tensor.dtype), offset, out, [&](uint64_t head, ByteSpan bytes) {
      read_floats(halves.keys, head * transposed.size(), transposed);
      for (size_t row = 0; row < plain; ++row) {
        for (size_t column = 0; column < rank; ++column) rows[row * rank + column] = transposed[column * plain + row];
      }
      read_floats(halves.values, head * value_count, std::span(rows).last(value_count));
      store_floats(rows, tensor.dtype, bytes);
    });
  }

  // Converting a llama puts the two rows of each of RoPE's pairs side by side.
  bool is_interleaved(std::string_view name) const {
    return checkpoint_->architecture() == "llama" && (name.contains(".q_proj.") || name.contains(".k_proj."));
  }

  void read_deinterleaved(const TensorInfo& tensor, uint64_t offset, ByteSpan out) const {
    const uint64_t row_bytes = tensor.bytes / tensor.shape.front();
    std::vector<std::byte> stored(widths_.key * row_bytes);
    read_by_head(stored.size(), offset, out, [&](uint64_t head, ByteSpan bytes) {
      checkpoint_->file(tensor.file).read(tensor.offset + head * stored.size(), stored);
      for (int row = 0; row < widths_.key; ++row) {
        std::memcpy(&bytes[(row % 2 * widths_.key + row) / 2 * row_bytes], &stored[row * row_bytes], row_bytes);
      }
    });
  }

  std::shared_ptr<const Checkpoint> checkpoint_;
  HeadWidths widths_;
  std::vector<TensorInfo> tensors_;
  std::unordered_map<std::string_view, const TensorInfo*> by_name_;
  std::unordered_map<std::string_view, const Type*> types_;
  std::unordered_map<std::string, LatentHalves> latent_halves_;
};

}  // namespace

std::unique_ptr<TensorFiles> open_tensors(std::shared_ptr<const Checkpoint> checkpoint) {
  return std::make_unique<GgufTensors>(std::move(checkpoint));
}

}  // namespace minke::gguf
