// Compiled once for each instruction set, by attention.cpp.
#if defined(MINKE_ATTENTION_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_ATTENTION_TOGGLE
#undef MINKE_ATTENTION_TOGGLE
#else
#define MINKE_ATTENTION_TOGGLE
#endif

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "backends/cpu/kernels/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// 2^x for x <= 0, to within 3e-7. Results too small to matter become zero. NaN stays NaN.
HWY_INLINE Floats power_of_two(Floats x) {
  // Adding this leaves the nearest whole number, and the exponent's bias, in the lowest bits.
  const Floats rounder = hn::Set(kFloats, 0x1.8p23F + 127);
  const Floats whole = hn::Add(x, rounder);
  const Floats fraction = hn::Sub(x, hn::Sub(whole, rounder));
  Floats series = hn::Set(kFloats, 0.00132647273F);
  for (const float term : {0.00967151305F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.0F}) {
    series = hn::MulAdd(series, fraction, hn::Set(kFloats, term));
  }
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, whole)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kFloats, -64)), hn::Mul(series, power));
}

// The work on one segment.
class SegmentPass {
 public:
  using Multiply = void (*)(const PanelProduct&, Prefetcher&);

  SegmentPass(const Segment& segment, Multiply multiply_words)
      : segment_(segment),
        shape_(segment.shape),
        entries_(segment.entries.first(segment.visible.back())),
        queries_(static_cast<int>(segment.visible.size())),
        keys_(segment.visible.back()),
        multiply_(shape_.key.scaled() ? multiply_words : multiply_panel<Arithmetic::Floats>),
        prefetcher_(segment.entries.subspan(keys_), shape_.bytes(), lines_per_key()) {}

  void attend(SoftmaxState* states, float* mixed) {
    score();
    const int padded = round_up(keys_, kTileColumns);
    std::array<float, kSegmentTokens> scales;
    if (shape_.value.scaled()) {
      const size_t offset = shape_.key.bytes() + shape_.value.scale_offset();
      for (int key = 0; key < keys_; ++key) scales[key] = scale_of(entries_[key], offset);
      std::fill(scales.begin() + keys_, scales.begin() + padded, 0.0F);
    }
    for (int query = 0; query < queries_; ++query) {
      float* scores = segment_.workspace.scores(query);
      std::fill(scores + segment_.visible[query], scores + padded, -INFINITY);
      states[query] = weigh({scores, scores + padded});
      if (shape_.value.scaled()) encode_weights({scores, scores + padded}, scales.data());
    }
    mix(mixed);
  }

  void rate(const float* weights, float* totals) {
    score();
    for (int key = 0; key < keys_; key += kLanes) {
      Floats total = hn::LoadU(kFloats, totals + key);
      for (int query = 0; query < queries_; ++query) {
        const Floats score = hn::Load(kFloats, segment_.workspace.scores(query) + key);
        total = hn::MulAdd(hn::IfThenZeroElse(hn::Lt(score, hn::Zero(kFloats)), score),
                           hn::Set(kFloats, weights[query]), total);
      }
      hn::StoreU(hn::IfThenElse(hn::IsNaN(total), hn::Inf(kFloats), total), kFloats, totals + key);
    }
  }

 private:
  int lines_per_key() const {
    const size_t lanes = (shape_.query_bytes() + shape_.value.factor().bytes()) / kLaneBytes;
    return static_cast<int>(divide_up(queries_, kPanelTileRows) * lanes / kTileColumns);
  }

  void score() {
    for (int first = 0; first < keys_; first += kTileColumns) {
      score_part(first, shape_.key, 0, 0);
      if (shape_.latent) score_part(first, shape_.value, shape_.key.bytes(), shape_.key.factor().bytes());
    }
  }

  // Past the last key this reads that key again: a later slot may hold anything.
  HWY_NOINLINE void score_part(int first, const VectorShape& part, size_t entry_offset, size_t query_offset) {
    const size_t bytes = part.scale_offset();
    std::array<const std::byte*, kTileColumns> keys;
    std::array<float, kTileColumns> scales;
    for (int i = 0; i < kTileColumns; ++i) keys[i] = entries_[std::min(first + i, keys_ - 1)] + entry_offset;
    float* panel = segment_.workspace.panel();
    with_element(part.type, [&]<class Element>() HWY_ATTR { stage_keys<Element>(keys.data(), bytes, panel); });
    if (part.scaled()) {
      for (int i = 0; i < kTileColumns; ++i) scales[i] = scale_of(keys[i], bytes);
    }
    multiply_({.rows = segment_.queries + query_offset,
               .row_stride = shape_.query_bytes(),
               .row_count = queries_,
               .panel = panel,
               .lines = static_cast<int>(part.factor().scale_offset() / kLaneBytes),
               .scale_offset = part.factor().scale_offset(),
               .column_scales = scales.data(),
               .out = segment_.workspace.scores(0) + first,
               .out_stride = Workspace::kScoreStride,
               .add = entry_offset > 0},
              prefetcher_);
  }

  // Turns scores into undivided softmax weights.
  static SoftmaxState weigh(std::span<float> scores) {
    Floats even = hn::Set(kFloats, -FLT_MAX);
    Floats odd = even;
    for (size_t i = 0; i < scores.size(); i += 2 * kLanes) {
      even = hn::Max(even, hn::Load(kFloats, &scores[i]));
      odd = hn::Max(odd, hn::Load(kFloats, &scores[i + kLanes]));
    }
    const Floats largest = hn::MaxOfLanes(kFloats, hn::Max(even, odd));
    Floats total = hn::Zero(kFloats);
    for (size_t i = 0; i < scores.size(); i += kLanes) {
      const Floats weight = power_of_two(hn::Sub(hn::Load(kFloats, &scores[i]), largest));
      hn::Store(weight, kFloats, &scores[i]);
      total = hn::Add(total, weight);
    }
    return {hn::GetLane(largest), hn::ReduceSum(kFloats, total)};
  }

  // Takes each value's scale into its weight, and replaces the weights by the largest codes whose sums cannot overflow.
  void encode_weights(std::span<float> weights, const float* scales) const {
    const auto scaled = [&](size_t i) HWY_ATTR {
      return hn::Mul(hn::Load(kFloats, &weights[i]), hn::LoadU(kFloats, scales + i));
    };
    Floats largest = hn::Zero(kFloats);
    Floats total = hn::Zero(kFloats);
    for (size_t i = 0; i < weights.size(); i += 2 * kLanes) {
      largest = hn::Max(largest, hn::Max(scaled(i), scaled(i + kLanes)));
      total = hn::Add(total, hn::Add(scaled(i), scaled(i + kLanes)));
    }
    const float largest_value = shape_.value.type == CacheType::Int8 ? int8::kLargestCode : kLargestWord;
    const float scale = std::max(hn::ReduceSum(kFloats, total) * (largest_value / 2.1e9F),
                                 hn::ReduceMax(kFloats, largest) * (1.0F / INT16_MAX));
    const Floats inverse = hn::Set(kFloats, 1 / std::max(scale, 1e-36F));
    auto* codes = reinterpret_cast<int16_t*>(weights.data());
    for (size_t i = 0; i < weights.size(); i += 2 * kLanes) {
      const auto rounded = [&](size_t at) HWY_ATTR {
        return hn::ConvertInRangeTo(kInts, hn::MulAdd(scaled(at), inverse, hn::Set(kFloats, 0.5F)));
      };
      hn::Store(hn::OrderedDemote2To(kWords, rounded(i), rounded(i + kLanes)), kWords, codes + i);
    }
    set_scale(reinterpret_cast<std::byte*>(codes), kSegmentTokens * sizeof(int16_t), scale);
  }

  void mix(float* mixed) {
    const VectorShape& value = shape_.value;
    std::array<float, kTileColumns> ones;
    ones.fill(1);
    float* panels = segment_.workspace.panel();
    for (int block = 0; block < value.padded(); block += VectorShape::kBlock) {
      with_element(value.type, [&]<class Element>() HWY_ATTR {
        stage_values<Element>(entries_, shape_.key.bytes() + block * sizeof(Element), panels);
      });
      for (int column = 0; column < VectorShape::kBlock; column += kTileColumns) {
        multiply_({.rows = reinterpret_cast<const std::byte*>(segment_.workspace.scores(0)),
                   .row_stride = Workspace::kScoreStride * sizeof(float),
                   .row_count = queries_,
                   .panel = panels + column / kTileColumns * kValuePanel,
                   .lines = value.scaled() ? divide_up(keys_, 2) : keys_,
                   .scale_offset = kSegmentTokens * sizeof(int16_t),
                   .column_scales = ones.data(),
                   .out = mixed + block + column,
                   .out_stride = static_cast<size_t>(value.padded())},
                  prefetcher_);
      }
    }
  }

  const Segment& segment_;
  EntryShape shape_;
  Entries entries_;
  int queries_;
  int keys_;
  Multiply multiply_;
  Prefetcher prefetcher_;
};

template <Arithmetic Words>
void attend(const Segment& segment, SoftmaxState* states, float* mixed) {
  SegmentPass(segment, multiply_panel<Words>).attend(states, mixed);
}

template <Arithmetic Words>
void rate(const Segment& segment, const float* weights, float* totals) {
  SegmentPass(segment, multiply_panel<Words>).rate(weights, totals);
}

inline void merge(SoftmaxState& state, std::span<float> mixed, const SoftmaxState& added_state, const float* added) {
  const float peak = std::max(state.peak, added_state.peak);
  const float kept_factor = hn::GetLane(power_of_two(hn::Set(kFloats, state.peak - peak)));
  const float added_factor = hn::GetLane(power_of_two(hn::Set(kFloats, added_state.peak - peak)));
  state = {peak, state.total * kept_factor + added_state.total * added_factor};
  blend(mixed, kept_factor, added, added_factor);
}

inline void finish(const VectorShape& value, const SoftmaxState& state, float* mixed) {
  blend({mixed, mixed + value.padded()}, 1 / state.total, mixed, 0);
  if (value.type == CacheType::Int8) rotate_padded(value, mixed);
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
