#include "text/tokenizer_json.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/pre_tokenizers.h"

namespace minke {
namespace {

// Null if it is absent.
const Json& member(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

bool flag(const Json& object, const char* name, bool otherwise = false) {
  const Json& value = member(object, name);
  return value.is_null() ? otherwise : value.get<bool>();
}

std::string text_member(const Json& object, const char* name) { return object.at(name).get<std::string>(); }

std::string escape_regex(std::string_view literal) {
  std::string pattern;
  for (const char byte : literal) {
    if (std::string_view(R"(\^$.|?*+()[]{})").contains(byte)) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

class TokenizerReader {
 public:
  explicit TokenizerReader(std::filesystem::path path) : path_(std::move(path)) {}

  TokenizerSpec read(const Json& config, bool only_config) && {
    try {
      if (!only_config) read_tokenizer(parse());
      for (const auto& entry : member(config, "added_tokens_decoder").items()) {
        read_added_token(entry.value(), parse_json(entry.key(), "An id in added_tokens_decoder"));
      }
    } catch (const Json::exception& error) {
      const std::string_view cause = error.what();
      damaged(cause.substr(cause.find("] ") + 2));
    }
    return std::move(spec_);
  }

 private:
  using Event = Json::parse_event_t;

  [[noreturn]] void refuse(std::string_view part) const {
    throw InputError("{} uses {}, which minke does not support.", path_.string(), part);
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    throw InputError("{} is not a valid tokenizer: {:.200}.", path_.string(), cause);
  }

  void read_tokenizer(const Json& file) {
    read_model(file.at("model"));
    for_each_stage(member(file, "normalizer"), "normalizers", &TokenizerReader::read_normalizer);
    for_each_stage(member(file, "pre_tokenizer"), "pretokenizers", &TokenizerReader::read_pre_tokenizer);
    if (!byte_level_) refuse("a pre-tokenizer without ByteLevel");
    for_each_stage(member(file, "post_processor"), "processors", &TokenizerReader::read_post_processor);
    for_each_stage(member(file, "decoder"), "decoders", &TokenizerReader::read_decoder);
    resolve_merges();
    for (const Json& token : member(file, "added_tokens")) read_added_token(token, token.at("id"));
  }

  // The vocabulary and merges are taken as they stream past, since as a tree they would take ten times the memory.
  Json parse() {
    std::string section;
    std::string field;
    std::string spelling;
    const auto keep = [&](int depth, Event event, Json& value) {
      if (std::cmp_greater(depth, kMaxJsonDepth)) damaged("it nests too deep");
      if (event == Event::key && depth <= 3) value.get_to(depth == 1 ? section : depth == 2 ? field : spelling);
      if (depth < 3 || section != "model") return true;
      if (field == "vocab") {
        if (event == Event::value && depth == 3) add_to_vocabulary(spelling, value);
        return false;
      }
      if (field != "merges") return true;
      if (event == Event::value) add_merge_parts(value.get_ref<const std::string&>(), depth == 3);
      return event == Event::array_start;
    };
    std::ifstream stream(path_, std::ios::binary);
    Json file = Json::parse(stream, keep, false);
    return file.is_discarded() ? read_json(path_) : file;  // which throws, with the cause
  }

  TokenId checked_id(const Json& id) const {
    const double number = id.get<double>();
    if (number < 0 || number >= Vocabulary::kMaxSize) damaged(fmt::format("the token id {} is out of range", number));
    return static_cast<TokenId>(number);
  }

  void add_to_vocabulary(const std::string& spelling, const Json& id) {
    const std::optional<std::string> bytes = bytes_from_spelling(spelling);
    spec_.vocabulary.add(checked_id(id), bytes ? *bytes : spelling, bytes.has_value());
  }

  // Merges may come before the vocabulary, so they wait as spellings, each ended by a space.
  void add_merge_parts(const std::string& parts, bool both) {
    if (both && parts.starts_with("#version")) return;
    merge_parts_ += parts;
    merge_parts_ += ' ';
  }

  void resolve_merges() {
    const std::string parts = std::move(merge_parts_);
    std::string_view rest = parts;
    const auto next_part = [&] {
      if (rest.empty()) damaged("a merge does not have two parts");
      const std::string_view part = rest.substr(0, rest.find(' '));
      rest.remove_prefix(part.size() + 1);
      return std::string(part);
    };
    spec_.merges.reserve(std::ranges::count(parts, ' ') / 2);
    while (!rest.empty()) {
      const std::string left = next_part();
      const std::string right = next_part();
      spec_.merges.push_back({id_of(left), id_of(right), id_of(left + right)});
    }
  }

  TokenId id_of(const std::string& spelling) const {
    const std::optional<std::string> bytes = bytes_from_spelling(spelling);
    const std::optional<TokenId> id = bytes ? spec_.vocabulary.find(*bytes) : std::nullopt;
    if (!id) damaged(fmt::format("'{}' is used but is not in the vocabulary", spelling));
    return *id;
  }

  void read_model(const Json& model) {
    const std::string type = model.value("type", "BPE");
    if (type != "BPE") refuse(fmt::format("the model type {}", type));
    for (const char* option : {"byte_fallback", "fuse_unk"}) {
      if (flag(model, option)) refuse(fmt::format("the BPE option {}", option));
    }
    for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const Json& value = member(model, option);
      if (!value.is_null() && value != Json("") && value != 0) refuse(fmt::format("the BPE option {}", option));
    }
    if (spec_.vocabulary.size() == 0) damaged("it has no vocabulary");
    spec_.ignore_merges = flag(model, "ignore_merges");
    if (!member(model, "unk_token").is_null()) {
      spec_.unknown = spec_.vocabulary.find(bytes_from_spelling(text_member(model, "unk_token")).value_or(""));
    }
  }

  using StageReader = void (TokenizerReader::*)(const std::string& type, const Json& stage);

  void for_each_stage(const Json& stage, const char* list, StageReader read_stage) {
    if (stage.is_null()) return;
    const std::string type = text_member(stage, "type");
    if (type != "Sequence") return (this->*read_stage)(type, stage);
    for (const Json& inner : stage.at(list)) for_each_stage(inner, list, read_stage);
  }

  void read_normalizer(const std::string& type, const Json&) {
    if (type != "NFC") refuse(fmt::format("the normalizer {}", type));
    spec_.nfc = true;
  }

  void read_pre_tokenizer(const std::string& type, const Json& stage) {
    if (byte_level_) refuse(fmt::format("the pre-tokenizer {} after ByteLevel", type));
    if (type == "Split") {
      read_split(stage);
    } else if (type == "Digits") {
      spec_.splits.push_back({flag(stage, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "ByteLevel") {
      if (flag(stage, "add_prefix_space")) refuse("the ByteLevel option add_prefix_space");
      if (flag(stage, "use_regex", true)) spec_.splits.push_back({kGpt2Split});
      byte_level_ = true;
    } else {
      refuse(fmt::format("the pre-tokenizer {}", type));
    }
  }

  void read_split(const Json& stage) {
    const std::string behavior = text_member(stage, "behavior");
    const bool only_matches = behavior == "Removed" && flag(stage, "invert");
    if (behavior != "Isolated" && !only_matches) refuse(fmt::format("the Split behavior {}", behavior));
    const Json& pattern = stage.at("pattern");
    spec_.splits.push_back(
        {pattern.contains("Regex") ? text_member(pattern, "Regex") : escape_regex(text_member(pattern, "String")),
         !only_matches});
  }

  void read_post_processor(const std::string& type, const Json& stage) {
    if (type == "ByteLevel") return;  // it only moves offsets
    if (type != "TemplateProcessing") refuse(fmt::format("the post-processor {}", type));
    std::vector<TokenId> prefix;
    std::vector<TokenId>* side = &prefix;
    for (const Json& piece : stage.at("single")) {
      if (piece.contains("Sequence")) {
        side = &spec_.suffix;
        continue;
      }
      const Json& token = stage.at("special_tokens").at(text_member(piece.at("SpecialToken"), "id"));
      for (const Json& id : token.at("ids")) side->push_back(checked_id(id));
    }
    spec_.prefix.insert(spec_.prefix.begin(), prefix.begin(), prefix.end());
  }

  void read_decoder(const std::string& type, const Json&) {
    if (type != "ByteLevel") refuse(fmt::format("the decoder {}", type));
  }

  // The first entry for an id stands, so tokenizer.json wins over its config.
  void read_added_token(const Json& token, const Json& id) {
    if (!added_ids_.insert(checked_id(id)).second) return;
    if (flag(token, "single_word")) refuse("the added-token option single_word");
    const bool special = flag(token, "special");
    spec_.added_tokens.push_back({.text = text_member(token, "content"),
                                  .id = checked_id(id),
                                  .special = special,
                                  .normalized = flag(token, "normalized", !special),
                                  .lstrip = flag(token, "lstrip"),
                                  .rstrip = flag(token, "rstrip")});
  }

  std::filesystem::path path_;
  TokenizerSpec spec_;
  std::string merge_parts_;
  std::unordered_set<TokenId> added_ids_;
  bool byte_level_ = false;
};

}  // namespace

TokenizerSpec read_tokenizer_json(const std::filesystem::path& path, const Json& config) {
  return TokenizerReader(path).read(config, /*only_config=*/false);
}

std::vector<AddedToken> read_added_tokens(const std::filesystem::path& path, const Json& config) {
  return TokenizerReader(path).read(config, /*only_config=*/true).added_tokens;
}

}  // namespace minke
