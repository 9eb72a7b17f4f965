#include "checkpoint/gguf/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/half.h"
#include "checkpoint/gguf/configs.h"
#include "checkpoint/gguf/tensor_names.h"
#include "checkpoint/gguf/types.h"
#include "checkpoint/quantised/module.h"
#include "checkpoint/view.h"

namespace minke::gguf {
namespace {

constexpr size_t kMaxTensors = 1 << 19;  // with each expert's counted apart; Kimi-K2 has 70,000

using ByteSpan = std::span<std::byte>;
using ByteReader = ViewedTensor::ByteReader;

// For a tensor whose heads have to be put together, each by `fill(head, bytes)`.
ByteReader by_head(uint64_t head_bytes, const auto& fill) {
  return [=](uint64_t offset, ByteSpan out) {
    std::vector<std::byte> head(head_bytes);
    while (!out.empty()) {
      fill(offset / head_bytes, ByteSpan(head));
      const uint64_t count = std::min<uint64_t>(out.size(), head_bytes - offset % head_bytes);
      std::memcpy(out.data(), head.data() + offset % head_bytes, count);
      out = out.subspan(count);
      offset += count;
    }
  };
}

// Converting a llama puts the two rows of each of RoPE's pairs side by side.
ByteReader deinterleaved(const ByteReader& read, uint64_t head_rows, uint64_t row_bytes) {
  return by_head(head_rows * row_bytes, [=](uint64_t head, ByteSpan out) {
    std::vector<std::byte> stored(out.size());
    read(head * stored.size(), stored);
    for (uint64_t row = 0; row < head_rows; ++row) {
      std::memcpy(&out[(row % 2 * head_rows + row) / 2 * row_bytes], &stored[row * row_bytes], row_bytes);
    }
  });
}

void store_floats(std::span<const float> numbers, DType dtype, ByteSpan out) {
  if (dtype == DType::F32) {
    std::memcpy(out.data(), numbers.data(), out.size());
    return;
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint16_t bits = dtype == DType::BF16 ? to_bf16(numbers[i]) : to_f16(numbers[i]);
    std::memcpy(&out[i * sizeof bits], &bits, sizeof bits);
  }
}

// kv_b_proj from the two tensors of `halves`: each head's key rows, transposed, and each head's value rows.
ByteReader joined(const std::shared_ptr<const TensorFiles>& halves, size_t value_rows, DType dtype) {
  const size_t key_rows = halves->tensors()[0].shape.back();
  const size_t rank = halves->tensors()[1].shape.back();
  return by_head((key_rows + value_rows) * rank * element_bytes(dtype), [=](uint64_t head, ByteSpan out) {
    std::vector<float> keys(rank * key_rows);
    std::vector<float> rows(keys.size() + value_rows * rank);
    halves->read_floats(halves->tensors()[0], head * keys.size(), keys);
    for (size_t row = 0; row < key_rows; ++row) {
      for (size_t column = 0; column < rank; ++column) rows[row * rank + column] = keys[column * key_rows + row];
    }
    halves->read_floats(halves->tensors()[1], head * value_rows * rank, std::span(rows).subspan(keys.size()));
    store_floats(rows, dtype, out);
  });
}

// Looks only at those that the file holds as floats.
bool has_finite_scales(const CodedRows& rows) {
  const auto finite = [](const std::vector<float>& list) {
    return std::ranges::all_of(list, [](float number) { return std::isfinite(number); });
  };
  if (rows.coding.has_blocks()) return finite(rows.block_scales) && finite(rows.block_offsets);
  return finite(rows.scales) && finite(rows.offsets);
}

ViewedTensor viewed(std::string name, const StoredTensor& stored, ByteReader read) {
  const Type* type = find_type(stored.type);
  TensorInfo info{.name = std::move(name),
                  .dtype = type->dtype,
                  .dtype_name = std::string(type->name),
                  .shape = stored.shape,
                  .bytes = stored.bytes,
                  .coding = type->coding};
  if (type->dtype != DType::Coded) return {.info = std::move(info), .read = std::move(read)};
  const auto read_codes = [type, name = info.name, read = std::move(read)](int first_row, CodedRows& out) {
    const size_t row_bytes = static_cast<size_t>(out.columns / type->numbers) * type->bytes;
    const auto blocks = std::make_unique_for_overwrite<uint8_t[]>(out.rows * row_bytes);
    read(first_row * row_bytes, std::as_writable_bytes(std::span(blocks.get(), out.rows * row_bytes)));
    type->decode(blocks.get(), out);
    if (!has_finite_scales(out)) quantised::refuse_non_finite(name);
  };
  return {.info = std::move(info), .read_codes = read_codes};
}

class Presenter {
 public:
  explicit Presenter(std::shared_ptr<const Checkpoint> checkpoint)
      : checkpoint_(std::move(checkpoint)), widths_(head_widths(*checkpoint_)) {}

  std::vector<ViewedTensor> present_all() && {
    for (const auto& [name, stored] : checkpoint_->tensors()) present(name);
    return std::move(tensors_);
  }

 private:
  void present(const std::string& name) {
    if (name == "rope_freqs.weight" || name.ends_with(".attn_v_b.weight")) return;
    if (name.ends_with(".attn_k_b.weight")) return join_latent_halves(name.substr(0, name.rfind("attn_k_b")));
    const StoredTensor& stored = readable(name);
    const std::string renamed = hugging_face_name(name);
    if (renamed.contains(kAnyExpert)) return unstack(name, renamed);
    ByteReader read = bytes_of(stored);
    if (checkpoint_->architecture() == "llama" && (name.contains(".attn_q.") || name.contains(".attn_k."))) {
      check_shape(name, widths_.key > 0 && widths_.key % 2 == 0 && stored.shape.front() % widths_.key == 0);
      read = deinterleaved(read, widths_.key, stored.bytes / stored.shape.front());
    }
    tensors_.push_back(viewed(renamed, stored, std::move(read)));
  }

  const StoredTensor& readable(const std::string& name) const {
    const StoredTensor& stored = checkpoint_->require(name);
    const Type* type = find_type(stored.type);
    if (type == nullptr) {
      throw InputError("The tensor {} of {} is stored as {}, which minke does not read.", name,
                       checkpoint_->file(stored.file).name(), type_name(stored.type))
          .with_fix("use a variant whose tensors are all among {}.", readable_type_names());
    }
    check_shape(name, type->dtype != DType::Coded || stored.shape.size() > 1);
    return stored;
  }

  void check_shape(const std::string& name, bool fits) const {
    const WeightFile& file = checkpoint_->file(checkpoint_->require(name).file);
    if (!fits) file.fail(fmt::format("the shape of {} does not fit its keys and type", name));
  }

  ByteReader bytes_of(const StoredTensor& stored) const {
    return [checkpoint = checkpoint_, file = stored.file, start = stored.offset](uint64_t offset, ByteSpan out) {
      checkpoint->file(file).read(start + offset, out);
    };
  }

  void unstack(const std::string& name, const std::string& pattern) {
    const StoredTensor& stack = checkpoint_->require(name);
    const size_t star = pattern.find('*');
    std::vector<std::string> parts{pattern.substr(star + 1)};
    if (parts.front() == ".gate_up_proj.weight") parts = {".gate_proj.weight", ".up_proj.weight"};
    const int64_t experts = stack.shape.front();
    check_shape(name, stack.shape.size() == 3 && stack.shape[1] % parts.size() == 0);
    if (tensors_.size() + experts * parts.size() > kMaxTensors) {
      throw InputError("{} has more than {} matrices of experts.", checkpoint_->name(), kMaxTensors);
    }
    StoredTensor matrix = stack;
    matrix.shape = {stack.shape[1] / std::ssize(parts), stack.shape[2]};
    matrix.bytes = stack.bytes / experts / parts.size();
    for (int64_t expert = 0; expert < experts; ++expert) {
      for (const std::string& part : parts) {
        tensors_.push_back(viewed(pattern.substr(0, star) + std::to_string(expert) + part, matrix, bytes_of(matrix)));
        matrix.offset += matrix.bytes;
      }
    }
  }

  // Matrices one below the other, which is also how ik_llama.cpp writes a stack.
  ViewedTensor flat_stack(const std::string& name, int64_t count, int64_t rows, int64_t columns) const {
    StoredTensor stack = readable(name);
    const std::vector flat{count * rows, columns};
    check_shape(name, stack.shape == flat || stack.shape == std::vector{count, rows, columns});
    stack.shape = flat;
    return viewed(name, stack, bytes_of(stack));
  }

  void join_latent_halves(const std::string& layer) {
    if (checkpoint_->find(layer + "attn_kv_b.weight") != nullptr) return;
    const int64_t heads = checkpoint_->metadata().count(checkpoint_->key("attention.head_count"));
    const int64_t rank = checkpoint_->metadata().count(checkpoint_->key("attention.kv_lora_rank"));
    const int64_t plain = widths_.key - widths_.rotated;
    const ViewedTensor keys = flat_stack(layer + "attn_k_b.weight", heads, rank, plain);
    const ViewedTensor values = flat_stack(layer + "attn_v_b.weight", heads, widths_.value, rank);

    // Blocks that run down the columns have no place in a Coding, so such halves are joined as floats.
    const bool coded = keys.info.dtype == DType::Coded || values.info.dtype == DType::Coded;
    const DType dtype = coded || keys.info.dtype != values.info.dtype ? DType::F32 : keys.info.dtype;
    const int64_t rows = heads * (plain + widths_.value);
    tensors_.push_back({.info = {.name = hugging_face_name(layer + "attn_kv_b.weight"),
                                 .dtype = dtype,
                                 .dtype_name = keys.info.dtype_name,
                                 .shape = {rows, rank},
                                 .bytes = rows * rank * element_bytes(dtype),
                                 .dequantised = coded},
                        .read = joined(make_view({keys, values}, {}), widths_.value, dtype)});
  }

  std::shared_ptr<const Checkpoint> checkpoint_;
  HeadWidths widths_;
  std::vector<ViewedTensor> tensors_;
};

}  // namespace

std::unique_ptr<TensorFiles> open_tensors(std::shared_ptr<const Checkpoint> checkpoint) {
  return make_view(Presenter(std::move(checkpoint)).present_all(), {});
}

}  // namespace minke::gguf
