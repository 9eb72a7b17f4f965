#include "bench/speed_limit.h"

#include <algorithm>
#include <cmath>

namespace minke::bench {
namespace {

// The positions that `count` tokens attend to in all, when `before` others precede them.
double attended(double before, double count) { return count * (before + (count + 1) / 2); }

}  // namespace

double expected_experts(int experts, int chosen, double rows) {
  return experts * (1 - std::pow(1 - static_cast<double>(chosen) / experts, rows));
}

ModelCost::ModelCost(const Program& program, const Footprint& footprint)
    : position_bytes_(static_cast<double>(footprint.page) / kPageTokens) {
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
  const auto attend = [&](const Value& query, const Value& out) {
    (rows_of(out) == Rows::Tokens ? token_key_operations_ : output_key_operations_) += 2.0 * (query.width + out.width);
  };
  for (const Op& any : program.ops_of(Pass::Main)) {
    if (const auto* op = std::get_if<op::Linear>(&any)) multiply(op->in, {op->weight});
    if (const auto* op = std::get_if<op::Sample>(&any)) multiply(op->in, {op->head});
    if (const auto* op = std::get_if<op::Attention>(&any)) attend(op->query, op->out);
    if (const auto* op = std::get_if<op::Mlp>(&any)) {
      multiply(op->in, {op->weights.gate, op->weights.up, op->weights.down});
    }
    if (const auto* op = std::get_if<op::Experts>(&any)) {
      multiply(op->in, {op->weights.gate, op->weights.up, op->weights.down}, op->choices.width / 2);
    }
    if (const auto* op = std::get_if<op::LatentAttention>(&any)) {
      multiply(op->query, {op->key_up, op->value_up});
      attend(op->query, op->out);
    }
  }
}

double ModelCost::bytes(const StepSize& step) const {
  double total = step.cached * position_bytes_;
  for (const Product& product : products_) {
    const double rows = product.rows == Rows::Tokens ? step.tokens : step.outputs;
    total += product.matrix_bytes * expected_experts(product.matrices, product.chosen, rows);
  }
  return total;
}

double ModelCost::operations(const StepSize& step) const {
  double total = step.token_keys * token_key_operations_ + step.output_keys * output_key_operations_;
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
