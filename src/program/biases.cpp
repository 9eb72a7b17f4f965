#include "program/biases.h"

#include <algorithm>

namespace minke {
namespace {

class BiasFinder {
 public:
  BiasFinder(std::vector<Weight>& weights, const TensorFiles& files) : weights_(weights), files_(files) {}

  void operator()(op::Linear& op) { attach(op.weight, op.bias); }

  void operator()(op::Mlp& op) {
    attach(op.weights.gate, op.weights.gate_bias);
    attach(op.weights.up, op.weights.up_bias);
    attach(op.weights.down, op.weights.down_bias);
  }

  void operator()(auto& op) {
    if constexpr (requires { attach(op.norm); }) attach(op.norm);
  }

  void attach(RmsNorm& norm) { attach(norm.weight, norm.bias); }

  void attach(std::optional<RmsNorm>& norm) {
    if (norm) attach(*norm);
  }

 private:
  void attach(WeightId id, std::optional<WeightId>& bias) {
    if (bias) return;
    std::vector<WeightPart> parts = weights_[id].matrices.front();
    for (WeightPart& part : parts) {
      part.tensor.replace(part.tensor.rfind('.'), std::string::npos, ".bias");
      part.shape.resize(1);
    }
    if (std::ranges::none_of(parts, [&](const WeightPart& part) { return files_.find(part.tensor); })) return;
    bias = static_cast<WeightId>(weights_.size());
    weights_.push_back({.kind = WeightKind::Bias, .rows = weights_[id].rows, .columns = 1, .matrices = {parts}});
  }

  std::vector<Weight>& weights_;
  const TensorFiles& files_;
};

}  // namespace

void attach_biases(Program& program, const TensorFiles& files) {
  BiasFinder finder(program.weights, files);
  for (Op& op : program.ops) std::visit(finder, op);
}

}  // namespace minke
