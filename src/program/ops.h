#pragma once

#include <optional>
#include <variant>
#include <vector>

namespace minke {

// Indices into a Program's lists.
using BufferId = int;
using WeightId = int;
using CacheId = int;

// A range of columns of a float32 buffer.
struct Value {
  BufferId buffer = 0;
  int offset = 0;
  int width = 0;

  Value columns(int first, int count) const { return {buffer, offset + first, count}; }
};

// x / sqrt(mean(x * x) + epsilon) * weight + bias
struct RmsNorm {
  WeightId weight = 0;
  float epsilon = 0;
  std::optional<WeightId> bias;
};

// Which two elements of a head of width d turn together: (i, i + d/2) or (2i, 2i + 1).
enum class Pairing { HalfSplit, Interleaved };

struct Rotation {
  Value angles;  // from the Angles op
  Pairing pairing = Pairing::HalfSplit;
};

// Each op works on the rows of its values. `values(visit)` lists those, for the passes over a program.
namespace op {

struct Embed {
  static constexpr const char* kName = "embed";
  WeightId table;
  Value out;

  void values(auto visit) { visit(out); }
};

// From Step::hidden_in.
struct ReadHidden {
  static constexpr const char* kName = "read hidden states";
  Value out;

  void values(auto visit) { visit(out); }
};

// To Step::hidden_out.
struct WriteHidden {
  static constexpr const char* kName = "write hidden states";
  Value in;

  void values(auto visit) { visit(in); }
};

// The cosine of position times each frequency, then the sines, all times `magnitude`.
struct Angles {
  static constexpr const char* kName = "angles";
  std::vector<float> frequencies;
  float magnitude;
  Value out;

  void values(auto visit) { visit(out); }
};

// Copies the token rows that have an output.
struct SelectRows {
  static constexpr const char* kName = "select rows";
  Value in, out;

  void values(auto visit) { visit(in, out); }
};

// stream += addend; out = norm(stream)
struct AddNorm {
  static constexpr const char* kName = "add and norm";
  Value stream;
  std::optional<Value> addend;
  RmsNorm norm;
  Value out;

  void values(auto visit) { visit(stream, addend, out); }
};

struct Linear {
  static constexpr const char* kName = "linear";
  Value in;
  WeightId weight;
  std::optional<WeightId> bias;
  Value out;

  void values(auto visit) { visit(in, out); }
};

// down(silu(gate x) * up x)
struct GatedWeights {
  WeightId gate, up, down;
  std::optional<WeightId> gate_bias, up_bias, down_bias;  // experts have none
};

struct Mlp {
  static constexpr const char* kName = "mlp";
  Value in;
  GatedWeights weights;
  Value out;

  void values(auto visit) { visit(in, out); }
};

// How tokens choose among experts. Ties go to the lower index.
struct Routing {
  enum class Score { Softmax, Sigmoid };

  int chosen = 0;
  Score score = Score::Softmax;
  // Experts form `groups` equal runs, of which the best `kept_groups` take part. A group is worth the sum of its
  // `group_members` best experts.
  int groups = 1;
  int kept_groups = 1;
  int group_members = 1;
  bool normalise = false;  // the chosen weights, before `scale`
  float scale = 1;
};

// A row of `out` is the chosen experts' indices, best first, then their weights. The bias sways only the choice.
struct Route {
  static constexpr const char* kName = "route";
  Value logits;
  std::optional<WeightId> bias;
  Routing routing;
  Value out;

  void values(auto visit) { visit(logits, out); }
};

// out = addend + the weighted sum of the chosen experts, in the order of the choices.
struct Experts {
  static constexpr const char* kName = "experts";
  Value in, choices;
  GatedWeights weights;
  std::optional<Value> addend;
  Value out;

  void values(auto visit) { visit(in, choices, addend, out); }
};

// Normalises and rotates each key head, and writes keys and values to their pages.
struct StoreKeysValues {
  static constexpr const char* kName = "store keys and values";
  Value key, value;
  std::optional<RmsNorm> norm;
  Rotation rotation;
  CacheId cache;

  void values(auto visit) { visit(key, value, rotation.angles); }
};

// Normalises and rotates each query head, which then attends to every position up to its own.
struct Attention {
  static constexpr const char* kName = "attention";
  Value query;
  std::optional<RmsNorm> norm;
  Rotation rotation;
  CacheId cache;
  float scale;
  Value out;

  void values(auto visit) { visit(query, rotation.angles, out); }
};

// `in` is a latent followed by the key part that all heads share. The first is normalised and the second rotated.
struct StoreLatent {
  static constexpr const char* kName = "store latent";
  Value in;
  RmsNorm norm;
  Rotation rotation;
  CacheId cache;

  void values(auto visit) { visit(in, rotation.angles); }
};

// Centres and normalises an indexer's key, and rotates its start.
struct StoreIndexKey {
  static constexpr const char* kName = "store index key";
  Value in;
  RmsNorm norm;
  Rotation rotation;
  CacheId cache;

  void values(auto visit) { visit(in, rotation.angles); }
};

// Rotates the start of each query head, and rates each position up to the row's own as the sum over the heads of
// weight * max(query . key, 0). `out` gets the best positions in rising order, as the bits of 32-bit integers, with
// ties going to the earlier one. A row that sees no more positions than `out` is wide needs no choice, and gets none.
struct ChooseKeys {
  static constexpr const char* kName = "choose keys";
  Value query, weights;
  Rotation rotation;
  CacheId cache;
  Value out;

  void values(auto visit) { visit(query, weights, rotation.angles, out); }
};

// Each query head is a plain part followed by a part to rotate. Per head, `key_up` and `value_up` turn a latent into
// the plain part of a key and a value. `query_down` is the transpose of `key_up`: it takes a query to the latents
// instead.
struct LatentAttention {
  static constexpr const char* kName = "latent attention";
  Value query;
  Rotation rotation;
  WeightId key_up, value_up, query_down;
  CacheId cache;
  float scale;
  std::optional<Value> chosen;  // from ChooseKeys: the only positions that a row attends to
  Value out;

  void values(auto visit) { visit(query, rotation.angles, chosen, out); }
};

// Projects each row onto the vocabulary, and fills in its entry of Step::outputs.
struct Sample {
  static constexpr const char* kName = "sample";
  Value in;
  WeightId head;

  void values(auto visit) { visit(in); }
};

}  // namespace op

using Op = std::variant<op::Embed, op::ReadHidden, op::WriteHidden, op::Angles, op::SelectRows, op::AddNorm, op::Linear,
                        op::Mlp, op::Route, op::Experts, op::StoreKeysValues, op::Attention, op::StoreLatent,
                        op::StoreIndexKey, op::ChooseKeys, op::LatentAttention, op::Sample>;

}  // namespace minke
