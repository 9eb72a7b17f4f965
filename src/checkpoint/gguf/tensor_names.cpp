#include "checkpoint/gguf/tensor_names.h"

#include <array>
#include <span>

#include <fmt/format.h>

namespace minke::gguf {
namespace {

struct Renaming {
  std::string_view from;
  std::string_view to;
};

constexpr auto kOutsideLayers = std::to_array<Renaming>({
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
});

constexpr auto kInsideLayers = std::to_array<Renaming>({
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_q_a", "self_attn.q_a_proj"},
    {"attn_q_a_norm", "self_attn.q_a_layernorm"},
    {"attn_q_b", "self_attn.q_b_proj"},
    {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
    {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
    {"attn_kv_b", "self_attn.kv_b_proj"},
    {"indexer.attn_q_b", "self_attn.indexer.wq_b"},
    {"indexer.attn_k", "self_attn.indexer.wk"},
    {"indexer.k_norm", "self_attn.indexer.k_norm"},
    {"indexer.proj", "self_attn.indexer.weights_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
    {"ffn_gate_exps", "mlp.experts.*.gate_proj"},
    {"ffn_up_exps", "mlp.experts.*.up_proj"},
    {"ffn_gate_up_exps", "mlp.experts.*.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.*.down_proj"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"nextn.eh_proj", "eh_proj"},
    {"nextn.enorm", "enorm"},
    {"nextn.hnorm", "hnorm"},
    {"nextn.embed_tokens", "embed_tokens"},
    {"nextn.shared_head_norm", "shared_head.norm"},
    {"nextn.shared_head_head", "shared_head.head"},
});

// Empty if the table does not have it.
std::string rename(std::string_view name, std::span<const Renaming> table) {
  for (const auto& [from, to] : table) {
    if (!name.starts_with(from)) continue;
    const std::string_view rest = name.substr(from.size());
    if (rest.empty() || rest.front() == '.') return fmt::format("{}{}", to, rest);
  }
  return "";
}

}  // namespace

std::string hugging_face_name(std::string_view name) {
  constexpr std::string_view kLayer = "blk.";
  const size_t inside = name.starts_with(kLayer) ? name.find('.', kLayer.size()) + 1 : 0;
  std::string renamed = inside > 0 ? rename(name.substr(inside), kInsideLayers) : rename(name, kOutsideLayers);
  if (renamed.empty()) return std::string(name);
  if (inside == 0) return renamed;
  return fmt::format("model.layers.{}{}", name.substr(kLayer.size(), inside - kLayer.size()), renamed);
}

}  // namespace minke::gguf
