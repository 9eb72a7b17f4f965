#include "checkpoint/quantised/scheme.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/error.h"
#include "base/json.h"
#include "base/split.h"
#include "checkpoint/quantised/module_names.h"

namespace minke {
namespace {

using quantised::ModuleNames;

constexpr Block kUsualBlock{128, 128};
constexpr size_t kMaxGroups = 64;

[[noreturn]] void refuse(std::string_view format) {
  throw InputError("The checkpoint is quantised with {:.300}, which minke does not read.", format)
      .with_fix(kReadableFormats);
}

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

Block read_block(const Config& config, std::string_view key) {
  const std::vector<int> sizes = config.counts(key);
  if (sizes.size() != 2 || sizes[0] == 0 || sizes[1] == 0) {
    throw InputError("{} in {} must be two positive sizes.", key, config.name());
  }
  return {sizes[0], sizes[1]};
}

// A size of -1 or 0 is the whole row.
Block read_group(const Config& config, int fallback) {
  if (config.number("group_size", fallback) <= 0) return {};
  return {.columns = config.size("group_size", fallback)};
}

// The methods that treat every projection of the layers alike, but for a list of exceptions.
Scheme uniform(const Config& config, std::string method, std::string flag_values, const Encoding& encoding) {
  const ModuleNames kept(config.texts(config.has("ignored_layers") ? "ignored_layers" : "modules_to_not_convert"));
  const auto encoding_of = [kept, encoding](std::string_view module) -> std::optional<Encoding> {
    if (ends_with_any(module, {"lm_head", ".eh_proj", ".weights_proj"}) || kept.contains_part_of(module)) return {};
    return encoding;
  };
  return {std::move(method), std::move(flag_values), {encoding.block}, encoding_of};
}

Block weight_block(const Config& config) {
  return config.has("weight_block_size") ? read_block(config, "weight_block_size") : Block();
}

Scheme read_awq(const Config& config) {
  if (const std::string version = lower_case(config.text("version", "gemm")); version != "gemm") {
    refuse(fmt::format("AWQ's {} packing", version));
  }
  if (const int bits = config.size("bits", config.size("w_bit", 4)); bits != 4) refuse(fmt::format("{}-bit AWQ", bits));
  if (!config.flag("zero_point", true)) refuse("AWQ without zero points");
  const Block group = read_group(config, config.size("q_group_size", 128));
  return uniform(config, "awq", "awq awq_marlin moe_wna16", {.bits = 4, .block = group, .zero_points = true});
}

void check_compressed_format(const Config& config, std::string_view known) {
  const std::string format = config.text("format", "dense");
  if (!list_contains(known, format)) refuse(fmt::format("compressed-tensors' {} format", format));
}

Encoding read_compressed_weights(const Config& weights, Coding::Scales scales) {
  const std::string type = weights.text("type", "int");
  Encoding encoding{.bits = weights.size("num_bits", 8),
                    .fp8 = type == "float",
                    .scales = scales,
                    .zero_points = !weights.flag("symmetric", true)};
  if (!list_contains("float8 int8 int4", fmt::format("{}{}", type, encoding.bits))) {
    refuse(fmt::format("{}-bit weights of the type {}", encoding.bits, type));
  }
  const Json order = weights.json().value("actorder", Json());
  if (order == true || order == "group" || order == "dynamic") refuse("groups in activation order (g_idx)");
  encoding.block = weights.has("block_structure") ? read_block(weights, "block_structure") : read_group(weights, 0);
  return encoding;
}

Scheme read_compressed_tensors(const Config& config, Coding::Scales scales) {
  constexpr std::string_view kFormats =
      "dense naive-quantized int-quantized float-quantized pack-quantized mixed-precision";
  check_compressed_format(config, kFormats);
  if (const auto sparsity = config.section("sparsity_config")) check_compressed_format(*sparsity, "dense");

  Scheme scheme{.method = "compressed-tensors", .flag_values = "compressed-tensors"};
  const Config groups = config.section("config_groups").value_or(Config(Json::object(), ""));
  if (groups.json().size() > kMaxGroups) throw InputError("{} has more than {} groups.", groups.name(), kMaxGroups);
  std::vector<std::pair<ModuleNames, Encoding>> rules;
  for (const auto& entry : groups.json().get_ref<const Json::object_t&>()) {
    const auto group = groups.section(entry.first);
    const auto weights = group ? group->section("weights") : std::nullopt;
    if (!weights) continue;
    check_compressed_format(*group, kFormats);
    const Encoding encoding = read_compressed_weights(*weights, scales);
    rules.emplace_back(ModuleNames(group->texts("targets")), encoding);
    scheme.blocks.push_back(encoding.block);
    scheme.flag_values += encoding.fp8 ? " fp8 w8a8_fp8" : " moe_wna16";
  }
  scheme.encoding_of = [rules, ignored = ModuleNames(config.texts("ignore"))](std::string_view module) {
    // Kimi-K2.5 lists lm_head without the prefix that its tensors have.
    if (ignored.contains(module) || (module.ends_with(".lm_head") && ignored.contains("lm_head")))
      return std::optional<Encoding>();
    // A group that names the module comes before one that names its class.
    for (const std::string_view name : {module, std::string_view("Linear")}) {
      for (const auto& [targets, encoding] : rules) {
        if (targets.contains(name)) return std::optional(encoding);
      }
    }
    return std::optional<Encoding>();
  };
  return scheme;
}

bool is_label(const std::string& key, const Json& value) {
  return value.is_string() && key.contains('.') && !key.ends_with("quant_type");
}

// A description labels each tensor by name, among a few keys of other kinds.
Scheme read_modelslim(const Config& description) {
  constexpr std::array<std::string_view, 4> kInt8Labels{"W8A8_DYNAMIC", "W8A8", "W8A8_MIX", "W8A16"};
  const auto int8_modules = std::make_shared<std::unordered_set<std::string>>();
  for (const auto& [name, value] : description.json().get_ref<const Json::object_t&>()) {
    if (!is_label(name, value) || is_activation_scale(name)) continue;
    const auto& label = value.get_ref<const std::string&>();
    if (label == "FLOAT") continue;
    if (!std::ranges::contains(kInt8Labels, label)) refuse(fmt::format("msModelSlim's {:.40} ({})", label, name));
    if (name.ends_with(".weight")) int8_modules->insert(name.substr(0, name.rfind('.')));
  }
  const Block group = read_group(description, 0);
  return {"modelslim", "modelslim", {group}, [int8_modules, group](std::string_view module) {
            return int8_modules->contains(std::string(module)) ? std::optional(Encoding{.block = group}) : std::nullopt;
          }};
}

bool is_description(const Config& config) {
  return config.has("model_quant_type") ||
         std::ranges::any_of(config.json().get_ref<const Json::object_t&>(),
                             [](const auto& entry) { return is_label(entry.first, entry.second); });
}

}  // namespace

Coding Encoding::coding(int columns) const {
  // An offset is a scale times a zero point, which 16 bits do not hold. One scale a row costs too little to matter.
  const bool wide = zero_points || !block.columns;
  return {.bits = bits,
          .levels = fp8 ? Coding::Levels::E4m3 : Coding::Levels::Linear,
          .zero = fp8 ? 0 : 1 << (bits - 1),
          .group = block.group(columns),
          .scales = wide ? Coding::Scales::F32 : scales,
          .offsets = zero_points};
}

std::optional<Coding> Scheme::assumed_coding(std::string_view tensor, int columns) const {
  const std::string_view module = tensor.substr(0, tensor.rfind('.'));
  if (!encoding_of || ends_with_any(module, {"embed_tokens", ".gate"})) return std::nullopt;
  return encoding_of(module).transform([&](const Encoding& encoding) { return encoding.coding(columns); });
}

Scheme read_scheme(const Config& config) {
  const auto section = config.section("quantization_config");
  if (!section || section->json().empty()) return {.blocks = {kUsualBlock}};

  const std::string method = lower_case(section->text("quant_method", ""));
  if (list_contains("modelslim msmodelslim ascend", method) || is_description(*section))
    return read_modelslim(*section);
  if (method == "fp8") return uniform(*section, method, "fp8 w8a8_fp8", {.fp8 = true, .block = weight_block(*section)});
  if (method == "blockwise_int8" || method == "w8a8_int8") {
    return uniform(*section, method, method, {.block = weight_block(*section)});
  }
  if (method == "awq") return read_awq(*section);
  if (method == "compressed-tensors" || method == "compressed_tensors") {
    // Its scales have the model's type.
    const std::string dtype = config.text("dtype", config.text("torch_dtype", ""));
    using enum Coding::Scales;
    return read_compressed_tensors(*section, dtype == "float32" ? F32 : dtype == "float16" ? F16 : BF16);
  }
  refuse(method.empty() ? "a method that config.json does not name" : method);
}

bool is_activation_scale(std::string_view tensor) {
  return ends_with_any(
      tensor, {".input_scale",       ".input_offset", ".input_zero_point", ".activation_scale", ".output_scale",
               ".output_zero_point", ".q_scale",      ".k_scale",          ".v_scale",          ".kv_scale",
               ".q_zero_point",      ".k_zero_point", ".v_zero_point",     ".kv_cache_scale",   ".kv_cache_offset",
               ".fa_q.scale",        ".fa_k.scale",   ".fa_v.scale",       ".fa_q.offset",      ".fa_k.offset",
               ".fa_v.offset"});
}

}  // namespace minke
