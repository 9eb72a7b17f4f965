#include "plan/self_test.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/attention.h"
#include "program/program.h"
#include "support/codings.h"

namespace minke {
namespace {

using cpu::Kernels;

const Kernels& sound() { return *cpu::instruction_sets().back().kernels; }

bool passes(const Kernels& kernels, const Format& format, CacheType cache = CacheType::BF16) {
  const cpu::Isa isa{"tested", &kernels};
  const Program program{.weights = {{.format = format}}, .cache_type = cache};
  return passes_self_test(*make_cpu_backend({.sets = {&isa, 1}}), program);
}

TEST(SelfTest, EveryInstructionSetHerePassesInEveryLayout) {
  for (const cpu::Isa& isa : cpu::instruction_sets()) {
    if (isa.kernels == nullptr) continue;
    for (const Layout layout : {Layout::F32, Layout::F16, Layout::BF16, Layout::Int8}) {
      EXPECT_TRUE(passes(*isa.kernels, {.layout = layout})) << isa.name << ' ' << layout_name(layout);
    }
    EXPECT_TRUE(passes(*isa.kernels, {.layout = Layout::BF16, .bf16_activations = true})) << isa.name;
    for (const Coding& coding : kCodings) {
      EXPECT_TRUE(passes(*isa.kernels, {Layout::Coded, coding})) << isa.name << ' ' << coding.bits << " bits";
    }
    for (const CacheType cache : {CacheType::F32, CacheType::Int16, CacheType::Int8}) {
      EXPECT_TRUE(passes(*isa.kernels, {.layout = Layout::Int8}, cache)) << isa.name << ' ' << cache_type_name(cache);
    }
  }
}

// Negates the sums of products that have from Least to Most rows.
template <size_t Least, size_t Most>
void multiply_wrongly(const cpu::Product& product) {
  sound().floats.multiply(product);
  const size_t rows = product.operands.size();
  if (rows < Least || rows > Most) return;
  for (float& sum : std::span(product.sums, rows * product.columns)) sum = -sum;
}

TEST(SelfTest, AFaultInAnyKernelIsFound) {
  const std::map<std::string, std::function<void(Kernels&)>> faults = {
      {"one row", [](Kernels& k) { k.floats.multiply = multiply_wrongly<1, 1>; }},
      {"few rows", [](Kernels& k) { k.floats.multiply = multiply_wrongly<2, 5>; }},
      {"many rows", [](Kernels& k) { k.floats.multiply = multiply_wrongly<33, 128>; }},
      {"bf16", [](Kernels& k) { k.bf16.emplace(k.floats).multiply = multiply_wrongly<1, 128>; }},
      {"attend",
       [](Kernels& k) {
         static cpu::AttentionKernels spoilt = *k.attention;
         spoilt.attend = [](const cpu::Segment& segment, cpu::SoftmaxState* states, float* mixed) {
           sound().attention->attend(segment, states, mixed);
           states[0].total *= 2;
         };
         k.attention = &spoilt;
       }},
      {"swiglu", [](Kernels& k) { k.swiglu = [](auto, auto) {}; }},
      {"blend", [](Kernels& k) { k.blend = [](auto, auto, auto, auto) {}; }},
      {"rms_norm", [](Kernels& k) { k.rms_norm = [](auto in, auto, auto, auto out) { std::ranges::copy(in, out); }; }},
      {"peak", [](Kernels& k) { k.peak = [](auto) { return NAN; }; }},
      {"exponentiate",
       [](Kernels& k) { k.exponentiate = [](auto in, auto, auto, auto out) { std::fill_n(out, in.size(), 1.0F); }; }},
      {"tally",
       [](Kernels& k) { k.tally_at_least = [](auto values, auto) { return sound().tally_at_least(values, 0); }; }},
      {"copy", [](Kernels& k) { k.copy_at_least = [](auto, auto, auto) { return size_t{0}; }; }},
  };
  for (const auto& [name, spoil] : faults) {
    Kernels kernels = sound();
    spoil(kernels);
    EXPECT_FALSE(passes(kernels, {.layout = Layout::BF16, .bf16_activations = true})) << name;
  }
}

}  // namespace
}  // namespace minke
