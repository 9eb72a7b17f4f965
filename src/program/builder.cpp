#include "program/builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"

namespace minke {
namespace {

// Far above any real model, and low enough that no size overflows and a damaged config is refused at once.
constexpr int64_t kMaxWidth = 1 << 21;
constexpr size_t kMaxMatrices = 1 << 19;

int checked_width(int64_t width) {
  if (width > kMaxWidth) throw InputError("The model has a layer {} wide, and the limit is {}.", width, kMaxWidth);
  return static_cast<int>(width);
}

void check_matrices(size_t count) {
  if (count > kMaxMatrices) throw InputError("The model has more than {} matrices, which is the limit.", kMaxMatrices);
}

WeightPart whole_matrix(const Module& module, int rows, int columns) {
  return {.tensor = (module / "weight").path, .shape = {rows, columns}, .rows = rows};
}

bool writes_cache(const Op& op) {
  return std::holds_alternative<op::StoreKeysValues>(op) || std::holds_alternative<op::StoreLatent>(op) ||
         std::holds_alternative<op::StoreIndexKey>(op);
}

bool makes_rows(const Op& op) {
  return std::holds_alternative<op::Embed>(op) || std::holds_alternative<op::ReadHidden>(op) ||
         std::holds_alternative<op::Angles>(op);
}

// Once the last cache is written, nobody reads a row that has no output. This moves the remaining ops to the output
// rows, which spares a prompt most of its last layer.
void narrow_to_outputs(Program& program, size_t wide_ops) {
  auto& ops = program.ops;
  const auto needs_all_rows = [](const Op& op) { return writes_cache(op) || makes_rows(op); };
  const auto cut = std::find_if(ops.rbegin(), ops.rend() - wide_ops, needs_all_rows).base();

  // Buffers are numbered in the order of their first use.
  BufferId last_wide = 0;
  for (auto op = ops.begin(); op != cut; ++op) {
    visit_values(*op, [&](Value& value) { last_wide = std::max(last_wide, value.buffer); });
  }

  std::vector<Op> selections;
  std::map<BufferId, BufferId> narrowed;
  const auto narrow = [&](Value& value) {
    if (value.buffer > last_wide) {
      program.buffers[value.buffer].rows = Rows::Outputs;
      return;
    }
    const auto [entry, fresh] = narrowed.try_emplace(value.buffer, static_cast<BufferId>(program.buffers.size()));
    if (fresh) {
      const int width = program.buffers[value.buffer].width;
      program.buffers.push_back({Rows::Outputs, width});
      selections.emplace_back(op::SelectRows{.in = {value.buffer, 0, width}, .out = {entry->second, 0, width}});
    }
    value.buffer = entry->second;
  };
  for (auto op = cut; op != ops.end(); ++op) visit_values(*op, narrow);
  ops.insert(cut, selections.begin(), selections.end());
}

}  // namespace

Builder::Builder(Program main) : program_(std::move(main)), main_ops_(program_.ops.size()), wide_ops_(main_ops_) {}

Value Builder::buffer(int64_t width) {
  program_.buffers.push_back({Rows::Tokens, checked_width(width)});
  return {.buffer = static_cast<BufferId>(program_.buffers.size() - 1), .width = checked_width(width)};
}

WeightId Builder::add_weight(Weight weight) {
  check_matrices(matrices_ += weight.matrices.size());
  program_.weights.push_back(std::move(weight));
  return static_cast<WeightId>(program_.weights.size() - 1);
}

WeightId Builder::matrix(WeightKind kind, std::initializer_list<Projection> projections, int columns) {
  Weight weight{.kind = kind, .columns = columns, .matrices = {{}}};
  for (const auto& [module, rows] : projections) {
    weight.matrices[0].push_back(whole_matrix(module, checked_width(rows), columns));
    weight.rows += checked_width(rows);
  }
  return add_weight(std::move(weight));
}

WeightId Builder::vocabulary_matrix(WeightKind kind, const Module& module, int columns) {
  const std::string name = (module / "weight").path;
  const auto tensor = [](const Weight& weight) -> const std::string& { return weight.matrices[0][0].tensor; };
  const auto held = std::ranges::find(program_.weights, name, tensor);
  if (held != program_.weights.end()) return static_cast<WeightId>(held - program_.weights.begin());
  return matrix(kind, {{module, program_.vocabulary}}, columns);
}

WeightId Builder::vector(WeightKind kind, std::initializer_list<Projection> parts, std::string_view leaf) {
  Weight weight{.kind = kind, .columns = 1, .matrices = {{}}};
  for (const auto& [module, rows] : parts) {
    weight.matrices[0].push_back({.tensor = (module / leaf).path, .shape = {rows}, .rows = checked_width(rows)});
    weight.rows += checked_width(rows);
  }
  return add_weight(std::move(weight));
}

op::GatedWeights Builder::gated_weights(WeightKind kind, const std::vector<Module>& modules, int outer, int64_t inner) {
  const auto stack = [&](std::string_view name, int rows, int columns) {
    Weight weight{.kind = kind, .rows = rows, .columns = columns};
    for (const Module& module : modules) weight.matrices.push_back({whole_matrix(module / name, rows, columns)});
    return add_weight(std::move(weight));
  };
  const int width = checked_width(inner);
  return {stack("gate_proj", width, outer), stack("up_proj", width, outer), stack("down_proj", outer, width)};
}

RmsNorm Builder::rms_norm(const NormSpec& spec, int width) {
  return {vector(WeightKind::Norm, {{spec.module, width}}, "weight"), spec.epsilon};
}

CacheId Builder::add_cache(const Cache& cache) {
  program_.caches.push_back(cache);
  return static_cast<CacheId>(program_.caches.size() - 1);
}

Value Builder::embed(const Module& table, int vocabulary, int width) {
  const Value out = buffer(width);
  program_.vocabulary = vocabulary;
  embedding_ = vocabulary_matrix(WeightKind::Embedding, table, width);
  program_.ops.emplace_back(op::Embed{embedding_, out});
  return out;
}

Value Builder::read_hidden(int width) {
  const Value out = buffer(width);
  program_.ops.emplace_back(op::ReadHidden{out});
  return out;
}

Rotation Builder::rotation(const Rope& rope, Pairing pairing) {
  const Value angles = buffer(2 * std::ssize(rope.frequencies));
  program_.ops.emplace_back(op::Angles{rope.frequencies, rope.magnitude, angles});
  return {angles, pairing};
}

void Builder::add(Value addend) { pending_addend_ = addend; }

Value Builder::norm(Value in, const NormSpec& spec) {
  const Value out = buffer(in.width);
  program_.ops.emplace_back(op::AddNorm{in, std::exchange(pending_addend_, {}), rms_norm(spec, in.width), out});
  return out;
}

Value Builder::norms_side_by_side(Value left, const NormSpec& left_norm, Value right, const NormSpec& right_norm) {
  const Value out = buffer(int64_t{left.width} + right.width);
  program_.ops.emplace_back(op::AddNorm{left, {}, rms_norm(left_norm, left.width), out.columns(0, left.width)});
  program_.ops.emplace_back(
      op::AddNorm{right, {}, rms_norm(right_norm, right.width), out.columns(left.width, right.width)});
  return out;
}

Value Builder::linear(Value in, std::initializer_list<Projection> projections, bool bias) {
  op::Linear linear{.in = in, .weight = matrix(WeightKind::Attention, projections, in.width)};
  if (bias) linear.bias = vector(WeightKind::Bias, projections, "bias");
  linear.out = buffer(program_.weights[linear.weight].rows);
  program_.ops.emplace_back(linear);
  return linear.out;
}

Value Builder::mlp(Value in, const Module& module, int64_t width) {
  const Value out = buffer(in.width);
  program_.ops.emplace_back(op::Mlp{in, gated_weights(WeightKind::Mlp, {module}, in.width, width), out});
  return out;
}

Value Builder::mixture(Value in, const MixtureSpec& spec) {
  const op::Routing& routing = spec.routing;
  const int group_size = spec.experts / routing.groups;
  if (spec.experts % routing.groups != 0 || routing.kept_groups > routing.groups ||
      routing.group_members > group_size || routing.chosen > routing.kept_groups * group_size) {
    throw InputError("The model cannot choose {} of {} experts from the best {} of {} equal groups.", routing.chosen,
                     spec.experts, routing.kept_groups, routing.groups);
  }
  check_matrices(spec.experts);

  const Module gate = spec.module / "gate";
  op::Route route{.logits = buffer(spec.experts), .routing = routing, .out = buffer(2 * routing.chosen)};
  if (spec.choice_bias) route.bias = vector(WeightKind::Bias, {{gate, spec.experts}}, "e_score_correction_bias");
  const WeightId router = matrix(WeightKind::Router, {{gate, spec.experts}}, in.width);
  program_.ops.emplace_back(op::Linear{.in = in, .weight = router, .out = route.logits});
  program_.ops.emplace_back(route);

  std::vector<Module> modules(spec.experts);
  for (int expert = 0; expert < spec.experts; ++expert) modules[expert] = spec.module / "experts" / expert;
  op::Experts experts{in, route.out, gated_weights(WeightKind::Expert, modules, in.width, spec.width)};
  if (spec.shared_width > 0) experts.addend = mlp(in, spec.module / "shared_experts", spec.shared_width);
  experts.out = buffer(in.width);
  program_.ops.emplace_back(experts);
  return experts.out;
}

Value Builder::attention(Value query, Value key, Value value, const AttentionSpec& spec) {
  const int width = spec.head_width;
  if (query.width % key.width != 0) {
    throw InputError("The model's {} query heads do not divide among its {} key heads.", query.width / width,
                     key.width / width);
  }
  const auto head_norm = [&](const NormSpec& norm) { return rms_norm(norm, width); };
  const CacheId cache = add_cache({.heads = key.width / width, .key_width = width, .value_width = width});
  program_.ops.emplace_back(op::StoreKeysValues{key, value, spec.key_norm.transform(head_norm), spec.rotation, cache});
  const Value out = buffer(query.width);
  program_.ops.emplace_back(
      op::Attention{query, spec.query_norm.transform(head_norm), spec.rotation, cache, spec.scale, out});
  return out;
}

CacheId Builder::store_latent(Value in, const NormSpec& norm, const Rotation& rotation) {
  const int rank = in.width - rotation.angles.width;
  const CacheId cache = add_cache({.heads = 1, .key_width = in.width, .value_width = rank, .latent = true});
  program_.ops.emplace_back(op::StoreLatent{in, rms_norm(norm, rank), rotation, cache});
  return cache;
}

Value Builder::choose_keys(Value in, Value query, const IndexerSpec& spec) {
  const Module& m = spec.module;
  const Value key = linear(in, {{m / "wk", spec.head_width}});
  RmsNorm norm = rms_norm({m / "k_norm", 1e-6F}, key.width);
  norm.bias = vector(WeightKind::Bias, {{m / "k_norm", key.width}}, "bias");
  const CacheId cache = add_cache({.heads = 1, .key_width = key.width});
  program_.ops.emplace_back(op::StoreIndexKey{key, norm, spec.rotation, cache});

  // The model also scales the ratings, which changes no choice.
  const Value queries = linear(query, {{m / "wq_b", int64_t{spec.heads} * spec.head_width}});
  const Value weights = buffer(spec.heads);
  const WeightId router = matrix(WeightKind::Router, {{m / "weights_proj", spec.heads}}, in.width);
  program_.ops.emplace_back(op::Linear{.in = in, .weight = router, .out = weights});
  const Value out = buffer(spec.chosen);
  program_.ops.emplace_back(op::ChooseKeys{queries, weights, spec.rotation, cache, out});
  return out;
}

Value Builder::latent_attention(Value query, CacheId cache, const LatentAttentionSpec& spec) {
  const int rank = program_.caches[cache].value_width;
  const int per_head = checked_width(int64_t{spec.plain_width} + spec.value_width);
  checked_width(int64_t{spec.heads} * program_.caches[cache].key_width);
  const WeightPart whole = whole_matrix(spec.up, checked_width(int64_t{spec.heads} * per_head), rank);

  constexpr WeightKind kKind = WeightKind::LatentProjection;
  Weight key_up{.kind = kKind, .rows = spec.plain_width, .columns = rank};
  Weight value_up{.kind = kKind, .rows = spec.value_width, .columns = rank};
  for (int head = 0; head < spec.heads; ++head) {
    key_up.matrices.push_back({{whole.tensor, whole.shape, head * per_head, spec.plain_width}});
    value_up.matrices.push_back({{whole.tensor, whole.shape, head * per_head + spec.plain_width, spec.value_width}});
  }
  Weight query_down{
      .kind = kKind, .rows = rank, .columns = spec.plain_width, .matrices = key_up.matrices, .transposed = true};
  const Value out = buffer(spec.heads * spec.value_width);
  program_.ops.emplace_back(op::LatentAttention{query, spec.rotation, add_weight(std::move(key_up)),
                                                add_weight(std::move(value_up)), add_weight(std::move(query_down)),
                                                cache, spec.scale, spec.chosen, out});
  return out;
}

void Builder::allow_spare_tensors(std::string name_part) { program_.spare_tensors.push_back(std::move(name_part)); }

void Builder::hand_over(Value in, Rows rows) {
  program_.ops.emplace_back(op::WriteHidden{in});
  program_.hidden_width = in.width;
  if (rows == Rows::Tokens) wide_ops_ = program_.ops.size();
}

Program Builder::sample(Value in, const std::optional<Module>& head) && {
  if (head) return finish(op::Sample{in, vocabulary_matrix(WeightKind::Head, *head, in.width)});
  program_.weights[embedding_].kind = WeightKind::Head;
  return finish(op::Sample{in, embedding_});
}

Program Builder::write_hidden(Value in) && { return finish(op::WriteHidden{in}); }

Program Builder::finish(Op last) {
  program_.ops.push_back(std::move(last));
  narrow_to_outputs(program_, wide_ops_);
  if (main_ops_ > 0) program_.draft_ops = program_.ops.size() - main_ops_;
  return std::move(program_);
}

}  // namespace minke
