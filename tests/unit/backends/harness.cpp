#include "backends/harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/amx_model.h"
#include "backends/cpu/backend.h"
#include "program/precision.h"
#include "weights/source.h"

namespace minke::testing {
namespace {

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::isnan(error) ? INFINITY : std::sqrt(error / size);
}

}  // namespace

std::vector<Subject> subjects() {
  static const std::vector<cpu::Isa> sets = [] {
    std::vector<cpu::Isa> real(cpu::instruction_sets().begin(), cpu::instruction_sets().end());
    real.push_back({"amx-model", &amx_model_kernels()});
    return real;
  }();
  std::vector<Subject> all;
  for (const cpu::Isa& isa : sets) {
    if (isa.kernels == nullptr) continue;
    std::string name = "cpu_" + std::string(isa.name);
    std::ranges::replace(name, '-', '_');
    const auto make = [isa](bool deterministic) {
      return make_cpu_backend(
          {.threads = 3, .isa = std::string(isa.name), .teams = 2, .deterministic = deterministic, .sets = sets});
    };
    all.push_back({name, std::bind_front(make, false), std::bind_front(make, true), isa.kernels->bf16.has_value()});
  }
  return all;
}

std::vector<float> random_floats(size_t count, uint64_t seed) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = unit_random(seed, i);
  return values;
}

Program with_layout(Program program, Layout layout) {
  const DType stored = layout == Layout::F32 ? DType::F32 : layout == Layout::F16 ? DType::F16 : DType::BF16;
  choose_layouts(
      program,
      {.assumed = stored, .quantization = layout == Layout::Int8 ? Quantization::W8A8 : Quantization::AsStored},
      nullptr);
  return program;
}

Program Subject::as_computed(Program program) const {
  for (Weight& weight : program.weights) weight.format.bf16_activations &= rounds_activations;
  return program;
}

Results run_schedule(const Backend& backend, const Program& program, const Schedule& schedule) {
  const size_t in_width = std::get<op::ReadHidden>(program.ops.front()).out.width;
  const size_t out_width = std::get<op::WriteHidden>(program.ops.back()).in.width;
  constexpr StepLimits kLimits{.tokens = 700, .sequences = 8, .context = 7000, .pages = 600};
  const auto executor = backend.bind(program, kLimits, unit_weights(), {});

  std::vector<PageId> free_pages(kLimits.pages);
  std::iota(free_pages.begin(), free_pages.end(), 0);
  std::ranges::shuffle(free_pages, std::mt19937(schedule.size()));
  std::vector<std::vector<PageId>> pages(kLimits.sequences);
  const std::vector<TokenId> tokens(kLimits.tokens);
  Results results(kLimits.sequences);

  for (const std::vector<Chunk>& chunks : schedule) {
    Step step;
    std::vector<float> in;
    for (const auto& [sequence, count, outputs] : chunks) {
      const int position = static_cast<int>(results[sequence].size());
      for (; std::ssize(pages[sequence]) * kPageTokens < position + count; free_pages.pop_back()) {
        pages[sequence].push_back(free_pages.back());
      }
      for (size_t i = 0; i < count * in_width; ++i) in.push_back(unit_random(sequence, position * in_width + i));
      step.runs.push_back({position, std::span(tokens).first(count), pages[sequence], outputs});
      step.outputs.resize(step.outputs.size() + outputs);
      results[sequence].resize(position + count);
    }
    std::vector<float> out(step.outputs.size() * out_width);
    step.hidden_in = in;
    step.hidden_out = out;
    executor->submit(step);
    executor->wait();

    const float* next = out.data();
    for (const Chunk& chunk : chunks) {
      for (auto& row : std::span(results[chunk.sequence]).last(chunk.outputs)) {
        row.assign(next, next + out_width);
        next += out_width;
      }
    }
  }
  return results;
}

std::vector<double> sorted_errors(const Results& actual, const Results& expected) {
  std::vector<double> errors;
  for (size_t sequence = 0; sequence < expected.size(); ++sequence) {
    for (size_t position = 0; position < expected[sequence].size(); ++position) {
      if (expected[sequence][position].empty()) continue;
      errors.push_back(relative_error(actual[sequence][position], expected[sequence][position]));
    }
  }
  std::ranges::sort(errors);
  return errors;
}

Program small_model(bool latent, bool sampling) {
  constexpr int kWidth = 70;
  Builder b;
  const Value stream = sampling ? b.embed({"table"}, 2500, kWidth) : b.read_hidden(kWidth);
  const Rotation rotation = b.rotation({.frequencies = {1, 0.1F, 0.01F}}, Pairing::Interleaved);
  for (const Module& m : {Module{"first"}, Module{"second"}}) {
    const Value x = b.linear(b.norm(stream, {m / "norm", 1e-6F}), {{m / "qkv", 60}}, /*bias=*/true);
    Value mixed;
    if (latent) {
      const CacheId cache = b.store_latent(x.columns(36, 24), {m / "latent_norm", 1e-6F}, rotation);
      LatentAttentionSpec spec{m / "up", 3, 5, 7, rotation, 0.5F};
      if (m.path == "second") spec.chosen = b.choose_keys(x, x, {m / "indexer", 3, 8, 20, rotation});
      mixed = b.latent_attention(x.columns(0, 33), cache, spec);
    } else {
      mixed = b.attention(x.columns(0, 36), x.columns(36, 12), x.columns(48, 12), {6, rotation, 0.5F});
    }
    b.add(b.linear(mixed, {{m / "out", kWidth}}));
    const Value normed = b.norm(stream, {m / "mlp_norm", 1e-6F});
    b.add(latent ? b.mixture(normed, {m, 6, 20, 30, true, {.chosen = 2}}) : b.mlp(normed, m, 140));
  }
  const Value hidden = b.norm(stream, {{"norm"}, 1e-6F});
  return sampling ? std::move(b).sample(hidden, {}) : std::move(b).write_hidden(hidden);
}

INSTANTIATE_TEST_SUITE_P(, BackendTest, ::testing::ValuesIn(subjects()),
                         [](const auto& test) { return test.param.name; });

}  // namespace minke::testing
