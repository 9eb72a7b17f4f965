#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "program/program.h"

namespace minke {

// A module of the checkpoint, such as "model.layers.3.mlp".
struct Module {
  std::string path;

  Module operator/(std::string_view child) const { return {path + '.' + std::string(child)}; }
  Module operator/(int index) const { return *this / std::to_string(index); }
};

struct Projection {
  Module module;
  int64_t width = 0;
};

struct Rope {
  std::vector<float> frequencies;  // one per pair
  float magnitude = 1;
};

struct NormSpec {
  Module module;
  float epsilon = 0;
};

struct AttentionSpec {
  int head_width = 0;
  Rotation rotation;
  float scale = 0;
  std::optional<NormSpec> query_norm, key_norm;
};

struct LatentAttentionSpec {
  Module up;  // per head, the rows that make a key's plain part and then those that make a value
  int heads = 0;
  int plain_width = 0;
  int value_width = 0;
  Rotation rotation;
  float scale = 0;
  std::optional<Value> chosen;  // from choose_keys()
};

struct IndexerSpec {
  Module module;
  int heads = 0;
  int head_width = 0;
  int chosen = 0;
  Rotation rotation;
};

struct MixtureSpec {
  Module module;
  int experts = 0;
  int width = 0;
  int64_t shared_width = 0;  // 0 for no shared expert
  bool choice_bias = false;
  op::Routing routing;
};

// Turns a forward pass into a Program. Model files say what is computed; this decides which ops do it.
class Builder {
 public:
  Builder() = default;
  // Goes on to the program's draft pass. An embedding table or a head that both passes name is held once.
  explicit Builder(Program main);

  // The start of a program, either way, is its residual stream.
  Value embed(const Module& table, int vocabulary, int width);
  Value read_hidden(int width);

  Rotation rotation(const Rope& rope, Pairing pairing);

  // Adds to the residual stream, as part of the next norm(), which must be of that stream.
  void add(Value addend);
  Value norm(Value in, const NormSpec& spec);
  Value norms_side_by_side(Value left, const NormSpec& left_norm, Value right, const NormSpec& right_norm);

  // The projections of an attention block. Those that share an input run as one, and their outputs lie side by side.
  Value linear(Value in, std::initializer_list<Projection> projections, bool bias = false);
  Value mlp(Value in, const Module& module, int64_t width);
  Value mixture(Value in, const MixtureSpec& spec);

  Value attention(Value query, Value key, Value value, const AttentionSpec& spec);
  CacheId store_latent(Value in, const NormSpec& norm, const Rotation& rotation);
  // Keys and the heads' weights are projected from `in`, and queries from `query`.
  Value choose_keys(Value in, Value query, const IndexerSpec& spec);
  Value latent_attention(Value query, CacheId cache, const LatentAttentionSpec& spec);

  void allow_spare_tensors(std::string name_part);

  // Returns those rows of the value as the step's hidden states, and lets the pass go on.
  void hand_over(Value in, Rows rows);

  // The end of a program, either way. Without a `head`, the embedding table serves as one.
  Program sample(Value in, const std::optional<Module>& head) &&;
  Program write_hidden(Value in) &&;

 private:
  Value buffer(int64_t width);
  WeightId add_weight(Weight weight);
  WeightId matrix(WeightKind kind, std::initializer_list<Projection> projections, int columns);
  WeightId vocabulary_matrix(WeightKind kind, const Module& module, int columns);
  WeightId vector(WeightKind kind, std::initializer_list<Projection> parts, std::string_view leaf);
  op::GatedWeights gated_weights(WeightKind kind, const std::vector<Module>& modules, int outer, int64_t inner);
  RmsNorm rms_norm(const NormSpec& spec, int width);
  CacheId add_cache(const Cache& cache);
  Program finish(Op last);

  Program program_;
  size_t main_ops_ = 0;  // while a draft pass is built
  size_t wide_ops_ = 0;  // the first so many stay on the token rows
  WeightId embedding_ = 0;
  std::optional<Value> pending_addend_;
  size_t matrices_ = 0;
};

}  // namespace minke
