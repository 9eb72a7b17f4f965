#include "checkpoint/safetensors.h"

#include <gmock/gmock.h>

#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace minke {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string shard(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, int begin, int end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype, shape, begin, end);
}

class Safetensors : public testing::Test {
 protected:
  Safetensors() {
    folder_.write(kSafetensorsIndex, R"({"weight_map": {"a": "one", "b": "one", "c": "two"}})");
    folder_.write("one", first_);
    folder_.write("two", shard("{" + entry("c", "F8_E4M3", "[3]", 0, 3) + "}", "xyz"));
  }

  std::string refusal() const {
    return refusal_of([&] { open_safetensors(folder_.path()); });
  }

  TemporaryFolder folder_;
  const std::string first_ = shard(R"({"__metadata__":{"format":"pt"},)" + entry("b", "F32", "[]", 8, 12) + "," +
                                       entry("a", "BF16", "[2,2]", 0, 8) + "}  ",
                                   "01234567abcd");
};

TEST_F(Safetensors, ReadsTensorsAcrossShards) {
  const auto files = open_safetensors(folder_.path());
  EXPECT_EQ(files->tensors().size(), 3);
  EXPECT_EQ(files->find("d"), nullptr);
  EXPECT_EQ(files->find("a")->dtype, DType::BF16);
  EXPECT_THAT(files->find("a")->shape, ElementsAre(2, 2));
  EXPECT_EQ(files->find("c")->dtype, DType::Other);
  EXPECT_EQ(files->find("c")->dtype_name, "F8_E4M3");

  std::string bytes(2, ' ');
  files->read(*files->find("b"), 1, std::as_writable_bytes(std::span(bytes)));
  EXPECT_EQ(bytes, "bc");
  files->read(*files->find("c"), 0, std::as_writable_bytes(std::span(bytes)));
  EXPECT_EQ(bytes, "xy");
  EXPECT_THROW(files->read(*files->find("c"), 2, std::as_writable_bytes(std::span(bytes))), std::out_of_range);
}

TEST_F(Safetensors, AShardCutAtAnyLengthIsNamed) {
  for (size_t length = 0; length < first_.size(); ++length) {
    folder_.write("one", first_.substr(0, length));
    EXPECT_THAT(refusal(), HasSubstr("one is truncated")) << length;
  }
}

TEST_F(Safetensors, AShardThatShrinksLaterIsAnError) {
  const auto files = open_safetensors(folder_.path());
  std::filesystem::resize_file(folder_.path() / "one", first_.size() - 1);
  std::array<std::byte, 4> bytes{};
  EXPECT_THAT(refusal_of([&] { files->read(*files->find("b"), 0, bytes); }), HasSubstr("one shrank"));
}

TEST_F(Safetensors, DamagedShardsAreNamed) {
  const auto with = [](const std::string& entries) { return shard("{" + entries + "}", "12345678"); };
  for (const auto& [content, words] : std::initializer_list<std::pair<std::string, const char*>>{
           {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"},
           {"<!DOCTYPE html><html>Not found</html>", "does not start with a safetensors header"},
           {shard("{", ""), "not valid JSON"},
           {shard("[]", ""), "not a JSON object"},
           {with(R"("c":7)"), "c has no valid dtype"},
           {with(entry("c", "F32", "[-2]", 0, 8)), "c has no valid shape"},
           {with(entry("c", "F32", "[2]", 8, 0)), "c has no valid data_offsets"},
           {with(entry("c", "F32", "[3]", 0, 8)), "do not match its shape"},
           {with(entry("c", "F32", "[2305843009213693953,2]", 0, 8)), "do not match its shape"},
           {with(entry("c", "F32", "[1]", 4, 8)), "c does not start where"},
           {with(entry("c", "F32", "[2]", 0, 8) + "," + entry("d", "F32", "[1]", 4, 8)), "d does not start where"},
           {with(entry("c", "F32", "[1]", 0, 4)), "its header accounts for"},
           {with(entry("a", "F32", "[2]", 0, 8)), "a is in both"}}) {
    folder_.write("two", content);
    EXPECT_THAT(refusal(), AllOf(HasSubstr("/two"), HasSubstr(words)));
  }
  std::filesystem::remove(folder_.path() / "two");
  EXPECT_THAT(refusal(), HasSubstr("/two is missing"));
}

TEST_F(Safetensors, AnIndexNamesOnlyFilesInItsFolder) {
  for (const char* name : {"../one", "/one", "a/../../one", ""}) {
    folder_.write(kSafetensorsIndex, fmt::format(R"({{"weight_map": {{"a": "{}"}}}})", name));
    EXPECT_THAT(refusal(), HasSubstr("outside the model's folder")) << name;
  }
  folder_.write(kSafetensorsIndex, "[]");
  EXPECT_THAT(refusal(), HasSubstr("has no weight_map"));
}

TEST_F(Safetensors, TakesAsManyTensorsAsTheLargestModelsHave) {
  constexpr int kTensors = 92'000;
  std::string header = "{";
  for (int i = 0; i < kTensors; ++i) header += entry(fmt::format("expert.{}", i), "F16", "[1]", 2 * i, 2 * i + 2) + ",";
  header.back() = '}';
  folder_.write(kSafetensorsFile, shard(header, std::string(2 * kTensors, '\0')));

  const auto files = open_safetensors(folder_.path());
  EXPECT_EQ(files->tensors().size(), kTensors);
  EXPECT_EQ(files->find("expert.91999")->offset, 8 + header.size() + 2 * (kTensors - 1));
}

}  // namespace
}  // namespace minke
