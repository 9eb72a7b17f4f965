#include <algorithm>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/random.h"
#include "program/arena.h"
#include "program/builder.h"
#include "program/precision.h"

namespace minke {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Program attention_layers(int layers) {
  Builder b;
  const Value stream = b.embed({"table"}, 10, 4);
  const Rotation rotation = b.rotation({.frequencies = {1}}, Pairing::HalfSplit);
  for (int layer = 0; layer < layers; ++layer) {
    const Module m = Module{"layers"} / layer;
    const Value x = b.linear(b.norm(stream, {m / "norm"}), {{m / "q", 4}, {m / "kv", 4}});
    b.add(b.attention(x.columns(0, 4), x.columns(4, 2), x.columns(6, 2), {2, rotation}));
  }
  b.allow_spare_tensors("draft.");
  const Value hidden = b.norm(stream, {{"norm"}});
  return std::move(b).sample(hidden, Module{"head"});
}

TEST(Builder, OnlyOutputRowsGoPastTheLastCacheWrite) {
  Program program = attention_layers(2);
  int stores = 0;
  for (Op& op : program.ops) {
    if (std::holds_alternative<op::SelectRows>(op)) continue;
    visit_values(op, [&](const Value& value) {
      EXPECT_EQ(program.buffers[value.buffer].rows, stores == 2 ? Rows::Outputs : Rows::Tokens);
    });
    stores += std::holds_alternative<op::StoreKeysValues>(op);
  }
}

TEST(Arena, LiveBuffersNeverOverlapAndDeadOnesAreReused) {
  Program program = attention_layers(30);
  std::vector<int> first(program.buffers.size(), -1);
  std::vector<int> last = first;
  for (int i = 0; i < std::ssize(program.ops); ++i) {
    visit_values(program.ops[i], [&](const Value& value) {
      if (first[value.buffer] < 0) first[value.buffer] = i;
      last[value.buffer] = i;
    });
  }
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::vector<size_t> sizes(first.size());
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = 1 + random_bits(seed, i) % 100;
    const Arena arena = lay_out_arena(program, sizes);
    EXPECT_LT(arena.size, 1000);
    for (size_t a = 0; a < sizes.size(); ++a) {
      ASSERT_LE(arena.offsets[a] + sizes[a], arena.size);
      for (size_t b = 0; b < a; ++b) {
        if (last[a] < first[b] || last[b] < first[a]) continue;
        ASSERT_TRUE(arena.offsets[a] + sizes[a] <= arena.offsets[b] || arena.offsets[b] + sizes[b] <= arena.offsets[a]);
      }
    }
  }
}

// Headers that match a program, for a test to spoil.
struct Headers final : TensorFiles {
  Headers(const Program& program, DType dtype) {
    for (const Weight& weight : program.weights) {
      for (const WeightPart& part : weight.matrices[0]) list.push_back({part.tensor, dtype, "F8_E4M3", part.shape});
    }
  }
  TensorInfo& operator[](std::string_view name) { return *std::ranges::find(list, name, &TensorInfo::name); }
  std::span<const TensorInfo> tensors() const override { return list; }
  const TensorInfo* find(std::string_view name) const override {
    const auto found = std::ranges::find(list, name, &TensorInfo::name);
    return found == list.end() ? nullptr : &*found;
  }
  void read(const TensorInfo&, uint64_t, std::span<std::byte>) const override { FAIL() << "only headers may be read"; }

  std::vector<TensorInfo> list;
};

TEST(Precision, FollowsTheFilesUnlessAskedOtherwise) {
  Program program = attention_layers(1);
  const auto layouts = [&](const Precision& precision, const Headers& headers) {
    choose_layouts(program, precision, &headers);
    const auto of = [&](WeightKind kind) {
      return std::ranges::find(program.weights, kind, &Weight::kind)->format.layout;
    };
    return std::tuple{of(WeightKind::Embedding), of(WeightKind::Attention), of(WeightKind::Norm), program.cache_type};
  };
  using enum Layout;
  EXPECT_EQ(layouts({}, {program, DType::F16}), (std::tuple{F16, F16, F32, CacheType::BF16}));
  EXPECT_EQ(layouts({}, {program, DType::F32}), (std::tuple{F32, F32, F32, CacheType::F32}));
  EXPECT_EQ(layouts({.cache = CacheType::BF16}, {program, DType::F32}), (std::tuple{F32, F32, F32, CacheType::BF16}));
  EXPECT_EQ(layouts({.dtype = DType::BF16}, {program, DType::F32}), (std::tuple{BF16, BF16, F32, CacheType::BF16}));
  EXPECT_EQ(layouts({.dtype = DType::F32}, {program, DType::BF16}), (std::tuple{BF16, BF16, F32, CacheType::F32}));
  EXPECT_EQ(layouts({.quantization = Quantization::W8A8}, {program, DType::BF16}),
            (std::tuple{BF16, Int8, F32, CacheType::Int16}));
  Headers mixed(program, DType::BF16);
  mixed["layers.0.q.weight"].dtype = DType::F16;
  EXPECT_EQ(std::get<1>(layouts({}, mixed)), F32);
}

TEST(Precision, ATensorThatDoesNotFitIsNamed) {
  const Program program = attention_layers(1);
  const auto check = [&](auto spoil) {
    return [&program, spoil] {
      Headers headers(program, DType::BF16);
      spoil(headers);
      check_tensors(program, headers);
    };
  };
  EXPECT_NO_THROW(check([](Headers& h) { h.list.push_back({"draft.norm.weight"}); })());
  EXPECT_THAT(check([](Headers& h) { h.list.push_back({"head.bias"}); }),
              ThrowsMessage<InputError>(HasSubstr("head.bias")));
  EXPECT_THAT(check([](Headers& h) { h.list.pop_back(); }),
              ThrowsMessage<InputError>(HasSubstr("no tensor head.weight")));
  EXPECT_THAT(check([](Headers& h) { h["norm.weight"].shape = {5}; }), ThrowsMessage<InputError>(HasSubstr("[5]")));
  EXPECT_THAT(check([](Headers& h) { h["norm.weight"].dtype = DType::Other; }),
              ThrowsMessage<InputError>(HasSubstr("F8_E4M3")));
}

}  // namespace
}  // namespace minke
