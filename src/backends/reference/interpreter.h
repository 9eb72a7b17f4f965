#pragma once

#include <span>
#include <vector>

#include "program/backend.h"
#include "program/row_table.h"

namespace minke::reference {

using Vector = std::vector<float>;

class Interpreter final : public Executor {
 public:
  Interpreter(const Program& program, const StepLimits& limits, const WeightSource& source,
              const LoadProgress& progress);
  static Footprint measure(const Program& program, const StepLimits& limits);

  void submit(Step& step) override;
  void wait() override;
  void copy_page(PageId from, PageId to) override;

 private:
  using Row = RowTable::Row;

  // Each does one row of its op.
  void run(const op::Embed& op, int row);
  void run(const op::ReadHidden& op, int row);
  void run(const op::WriteHidden& op, int row);
  void run(const op::Angles& op, int row);
  void run(const op::SelectRows& op, int row);
  void run(const op::AddNorm& op, int row);
  void run(const op::Linear& op, int row);
  void run(const op::Mlp& op, int row);
  void run(const op::Route& op, int row);
  void run(const op::Experts& op, int row);
  void run(const op::StoreKeysValues& op, int row);
  void run(const op::Attention& op, int row);
  void run(const op::StoreLatent& op, int row);
  void run(const op::StoreIndexKey& op, int row);
  void run(const op::ChooseKeys& op, int row);
  void run(const op::LatentAttention& op, int row);
  void run(const op::Sample& op, int row);

  std::span<float> view(const Value& value, int row);
  Vector read(const Value& value, int row);
  void write(const Value& value, int row, std::span<const float> numbers);
  const Row& place(const Value& value, int row) const;
  std::span<float> entry(CacheId cache, const SequenceRun& run, int position, int head);

  Vector normalise(Vector x, const std::optional<RmsNorm>& norm) const;
  Vector add_bias(Vector x, std::optional<WeightId> bias) const;
  Vector rotate(Vector x, const Rotation& rotation, int row);
  Vector multiply(WeightId weight, int matrix, Vector x) const;
  Vector gated(const op::GatedWeights& weights, int matrix, const Vector& x) const;
  void store(CacheId cache, const Row& at, int head, const Vector& first, const Vector& second);
  Vector attend(CacheId cache, const Row& at, int head, const Vector& query, float scale,
                std::span<const float> chosen = {});

  const Program& program_;
  RowTable table_;
  std::vector<Vector> weights_;  // [matrix][row][column]
  std::vector<Vector> buffers_;  // [row][column]
  std::vector<Vector> caches_;   // [page][position][head][key, then value]
  Step* step_ = nullptr;
};

}  // namespace minke::reference
