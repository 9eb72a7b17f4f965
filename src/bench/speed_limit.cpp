#include "bench/speed_limit.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace minke::bench {
namespace {

// The positions that `count` tokens attend to in all, when `before` others precede them.
double attended(double before, double count) { return count * (before + (count + 1) / 2); }

double numbers_in(const Cache& cache) {
  return cache.heads * (cache.key_width + (cache.latent ? 0 : cache.value_width));
}

}  // namespace

double expected_experts(int experts, int chosen, double rows) {
  return experts * (1 - std::pow(1 - static_cast<double>(chosen) / experts, rows));
}

ModelCost::ModelCost(const Program& program, const Footprint& footprint) {
  const auto rows_of = [&](const Value& value) { return program.buffers[value.buffer].rows; };
  const auto multiply = [&](const Value& in, std::initializer_list<WeightId> weights, std::optional<int> chosen = {}) {
    for (const WeightId id : weights) {
      const Weight& weight = program.weights[id];
      const auto matrices = static_cast<int>(weight.matrices.size());
      products_.push_back({.rows = rows_of(in),
                           .matrices = matrices,
                           .chosen = chosen.value_or(matrices),
                           .matrix_bytes = static_cast<double>(footprint.weights[id]) / matrices,
                           .matrix_operations = 2.0 * weight.rows * weight.columns});
      int8_ |= weight.format.is_integer();
    }
  };
  double page_numbers = 0;
  for (const Cache& cache : program.caches) page_numbers += kPageTokens * numbers_in(cache);
  const auto scan = [&](const Value& query, int out_width, CacheId cache, double most_keys = INT_MAX) {
    scans_.push_back(
        {.rows = rows_of(query),
         .most_keys = most_keys,
         .key_bytes = static_cast<double>(footprint.page) * numbers_in(program.caches[cache]) / page_numbers,
         .key_operations = 2.0 * (query.width + out_width)});
  };
  for (const Op& any : program.ops_of(Pass::Main)) {
    if (const auto* op = std::get_if<op::Linear>(&any)) multiply(op->in, {op->weight});
    if (const auto* op = std::get_if<op::Sample>(&any)) multiply(op->in, {op->head});
    if (const auto* op = std::get_if<op::Attention>(&any)) scan(op->query, op->out.width, op->cache);
    if (const auto* op = std::get_if<op::ChooseKeys>(&any)) scan(op->query, 0, op->cache);
    if (const auto* op = std::get_if<op::Mlp>(&any)) {
      multiply(op->in, {op->weights.gate, op->weights.up, op->weights.down});
    }
    if (const auto* op = std::get_if<op::Experts>(&any)) {
      multiply(op->in, {op->weights.gate, op->weights.up, op->weights.down}, op->choices.width / 2);
    }
    if (const auto* op = std::get_if<op::LatentAttention>(&any)) {
      multiply(op->query, {op->key_up, op->value_up});
      scan(op->query, op->out.width, op->cache, op->chosen ? op->chosen->width : INT_MAX);
    }
  }
}

double ModelCost::bytes(const StepSize& step) const {
  double total = 0;
  for (const Scan& scan : scans_) total += std::min(step.cached, step.tokens * scan.most_keys) * scan.key_bytes;
  for (const Product& product : products_) {
    const double rows = product.rows == Rows::Tokens ? step.tokens : step.outputs;
    total += product.matrix_bytes * expected_experts(product.matrices, product.chosen, rows);
  }
  return total;
}

double ModelCost::operations(const StepSize& step) const {
  double total = 0;
  for (const Scan& scan : scans_) {
    const double keys = scan.rows == Rows::Tokens ? std::min(step.token_keys, step.tokens * scan.most_keys)
                                                  : std::min(step.output_keys, step.outputs * scan.most_keys);
    total += keys * scan.key_operations;
  }
  for (const Product& product : products_) {
    total += product.matrix_operations * product.chosen * (product.rows == Rows::Tokens ? step.tokens : step.outputs);
  }
  return total;
}

SpeedLimit speed_limit(const Workload& workload, const ModelCost& cost, const MachineLimits& machine) {
  const double peak = (cost.is_int8() ? machine.int8 : machine.float32).operations;
  double seconds = 0;
  double memory_seconds = 0;
  const auto take = [&](const StepSize& step) {
    const double reading = cost.bytes(step) / machine.bandwidth;
    const double computing = cost.operations(step) / peak;
    seconds += std::max(reading, computing);
    if (reading > computing) memory_seconds += reading;
  };

  const auto clients = static_cast<double>(workload.added.size());
  const double shared = workload.shared_tokens;
  std::vector<double> lengths(workload.added.size(), shared);
  double counted = 0;
  for (size_t turn = 0; turn < workload.added.front().size(); ++turn) {
    StepSize prefill{.outputs = clients};
    if (turn == 0) prefill = {.tokens = shared, .outputs = clients, .token_keys = attended(0, shared)};
    for (size_t client = 0; client < lengths.size(); ++client) {
      const int added = workload.added[client][turn];
      prefill.tokens += added;
      prefill.token_keys += attended(lengths[client], added);
      prefill.output_keys += lengths[client] += added;
    }
    const double repeated = (clients - 1) * shared;
    prefill.cached = prefill.output_keys - repeated;
    if (workload.rate != Rate::Decode) take(prefill);

    for (int token = 1; token < workload.output_tokens; ++token) {
      const double keys = prefill.output_keys + clients * token;
      take({.tokens = clients, .outputs = clients, .token_keys = keys, .output_keys = keys, .cached = keys - repeated});
    }
    const int outputs = workload.output_tokens - (workload.rate == Rate::Decode ? 1 : 0);
    counted += workload.rate == Rate::Prompt ? prefill.output_keys : clients * outputs;
  }
  return {.rate = counted / seconds, .memory_share = memory_seconds / seconds};
}

}  // namespace minke::bench
