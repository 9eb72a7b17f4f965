#include "checkpoint/gguf/checkpoint.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/gguf/cursor.h"
#include "checkpoint/gguf/types.h"

namespace minke::gguf {
namespace {

constexpr uint32_t kMagic = 0x46554747;  // "GGUF"
constexpr uint64_t kMaxEntries = 1 << 16;
constexpr size_t kMaxNameBytes = 256;
constexpr uint32_t kMaxDimensions = 4;
constexpr uint64_t kMaxExtent = 1 << 30;
constexpr uint64_t kMaxOffset = uint64_t{1} << 50;

void check_format(Cursor& cursor) {
  const std::string& name = cursor.file().name();
  if (cursor.read<uint32_t>() != kMagic) cursor.file().fail("it does not start with a GGUF header");
  const auto version = cursor.read<uint32_t>();
  if (version == 2 || version == 3) return;
  if (std::byteswap(version) == 3) throw InputError("{} is big-endian, and minke reads little-endian GGUF.", name);
  throw InputError("{} is of GGUF version {}, and minke reads versions 2 and 3.", name, version);
}

uint64_t read_count(Cursor& cursor, std::string_view what) {
  const auto count = cursor.read<uint64_t>();
  if (count <= kMaxEntries) return count;
  cursor.file().fail(fmt::format("it claims {} {}, past the limit of {}", count, what, kMaxEntries));
}

// Its offset still counts from the end of the header.
StoredTensor read_tensor(Cursor& cursor, std::string_view name) {
  const auto check = [&](bool valid, std::string_view what) {
    if (!valid) cursor.file().fail(fmt::format("the tensor {:.100} has no valid {}", name, what));
  };
  check(name.size() <= kMaxNameBytes, "name");
  const auto dimensions = cursor.read<uint32_t>();
  check(dimensions >= 1 && dimensions <= kMaxDimensions, "shape");
  StoredTensor tensor;
  uint64_t numbers = 1;
  for (uint32_t i = 0; i < dimensions; ++i) {
    const auto extent = cursor.read<uint64_t>();
    check(extent >= 1 && extent <= kMaxExtent && extent <= kMaxOffset / numbers, "shape");
    numbers *= extent;
    tensor.shape.insert(tensor.shape.begin(), static_cast<int64_t>(extent));
  }
  tensor.type = cursor.read<uint32_t>();
  tensor.offset = cursor.read<uint64_t>();
  check(tensor.offset <= kMaxOffset, "offset");
  if (const Type* type = find_type(tensor.type)) {
    check(tensor.shape.back() % type->numbers == 0, fmt::format("width for {}", type->name));
    tensor.bytes = numbers / type->numbers * type->bytes;
  }
  return tensor;
}

// A whole file may lack these keys, or have them at zero if it was merged from parts.
void check_place(const Metadata& metadata, uint32_t index, size_t files) {
  const int stated = metadata.count("split.no", 0);
  const int parts = std::max(metadata.count("split.count", 1), 1);
  if (std::cmp_equal(stated, index) && std::cmp_equal(parts, files)) return;
  throw InputError("{} is part {} of {}, but its name makes it part {} of {}.", metadata.file().name(), stated + 1,
                   parts, index + 1, files)
      .with_fix("keep all parts in one folder, under the names that they came with (NAME-00001-of-{:05}.gguf).", parts);
}

}  // namespace

Checkpoint::Checkpoint(std::vector<std::unique_ptr<WeightFile>> files) : files_(std::move(files)) {
  metadata_.emplace(read_header(0));
  for (uint32_t index = 1; index < files_.size(); ++index) read_header(index);
  architecture_ = metadata_->text("general.architecture");
  if (files_.size() == 1) return;
  if (const int stated = metadata_->count("split.tensors.count"); std::cmp_not_equal(stated, tensors_.size())) {
    throw InputError("{} calls for {} tensors, and its parts hold {}.", name(), stated, tensors_.size())
        .with_fix("check that all parts are of the same download.");
  }
}

const StoredTensor* Checkpoint::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const StoredTensor& Checkpoint::require(std::string_view name) const {
  if (const StoredTensor* tensor = find(name)) return *tensor;
  throw InputError("{} has no tensor {}.", file(0).name(), name);
}

Metadata Checkpoint::read_header(uint32_t index) {
  const WeightFile& source = file(index);
  Cursor cursor(source, 0);
  check_format(cursor);
  const uint64_t count = read_count(cursor, "tensors");
  Metadata metadata(cursor, read_count(cursor, "keys"));
  check_place(metadata, index, files_.size());

  std::vector<Tensors::value_type*> own;
  while (own.size() < count) {
    const std::string name(cursor.read_text());
    const auto [entry, fresh] = tensors_.emplace(name, read_tensor(cursor, name));
    if (!fresh) source.fail(fmt::format("the tensor {} is listed a second time", name));
    own.push_back(&*entry);
  }

  const uint64_t alignment = metadata.count("general.alignment", 32);
  if (!std::has_single_bit(alignment)) source.fail("general.alignment is not a power of two");
  const uint64_t start = round_up(cursor.position(), alignment);
  std::ranges::sort(own, {}, [](const auto* entry) { return entry->second.offset; });
  uint64_t end = 0;
  for (auto* entry : own) {
    auto& [name, tensor] = *entry;
    if (tensor.offset % alignment != 0) source.fail(fmt::format("the tensor {} is not aligned", name));
    tensor.file = index;
    tensor.offset += start;
    if (tensor.offset < end) source.fail(fmt::format("the tensor {} overlaps the one before it", name));
    end = tensor.offset + tensor.bytes;
  }
  source.require_bytes(end);
  return metadata;
}

}  // namespace minke::gguf
