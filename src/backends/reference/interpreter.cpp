#include "backends/reference/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/reference/choice.h"
#include "base/arithmetic.h"
#include "base/half.h"
#include "program/walk.h"
#include "weights/coded.h"
#include "weights/int8.h"
#include "weights/source.h"

namespace minke::reference {
namespace {

// Rows that are held rotated are padded, and so are the groups of 8-bit activations.
size_t held_columns(const Weight& weight) {
  return round_up(weight.columns, weight.format.layout == Layout::Int8 || weight.format.layout == Layout::Coded
                                      ? int8::kRotatedBlock
                                      : 1);
}

size_t weight_size(const Weight& weight) { return weight.matrices.size() * weight.rows * held_columns(weight); }

size_t entry_size(const Cache& cache) { return cache.key_width + (cache.latent ? 0 : cache.value_width); }

size_t page_size(const Cache& cache) { return entry_size(cache) * cache.heads * kPageTokens; }

// Leaves what a float layout can hold of the numbers.
void round_to(Layout layout, std::span<float> numbers) {
  for (float& number : numbers) {
    if (layout == Layout::BF16) number = from_bf16(to_bf16(number));
    if (layout == Layout::F16) number = from_f16(to_f16(number));
  }
}

// Leaves what int8 can hold of the numbers when `group` of them share a scale.
void round_to_int8(std::span<float> numbers, size_t group, float (*to_codes)(std::span<float>)) {
  for (size_t first = 0; first < numbers.size(); first += group) {
    const auto codes = numbers.subspan(first, std::min(group, numbers.size() - first));
    const float scale = to_codes(codes);
    for (float& code : codes) code *= scale;
  }
}

// Leaves what the cache can hold of a key or a value. Int16 is too fine for its rounding to be worth following.
Vector as_cached(CacheType type, Vector x) {
  if (type == CacheType::BF16) round_to(Layout::BF16, x);
  if (type != CacheType::Int8) return x;
  x.resize(round_up(x.size(), int8::kRotatedBlock));
  int8::rotate(x);
  float largest = 1e-30F;
  for (const float number : x) largest = std::max(largest, std::abs(number));
  for (float& number : x) {
    number = std::nearbyint(number * (int8::kLargestCode / largest)) * largest / int8::kLargestCode;
  }
  int8::rotate(x);
  return x;
}

Vector load(const Weight& weight, const WeightSource& source) {
  const size_t columns = held_columns(weight);
  Vector held(weight_size(weight));
  CodedRows codes;
  for (size_t row = 0; row < held.size() / columns; ++row) {
    const auto numbers = std::span(held).subspan(row * columns, columns);
    if (weight.format.layout == Layout::Coded) {
      source.read_codes(weight, row / weight.rows, row % weight.rows, 1, codes);
      codes.dequantise(numbers);
      continue;
    }
    source.read(weight, row / weight.rows, row % weight.rows, numbers.first(weight.columns));
    round_to(weight.format.layout, numbers);
    if (weight.format.rotated) int8::rotate_row(numbers);
    if (weight.format.layout == Layout::Int8) round_to_int8(numbers, columns, int8::to_weight_codes);
  }
  return held;
}

double dot(std::span<const float> a, const float* b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

void add_scaled(std::span<float> sum, double factor, std::span<const float> addend) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] = static_cast<float>(sum[i] + factor * addend[i]);
}

}  // namespace

Footprint Interpreter::measure(const Program& program, const StepLimits& limits) {
  Footprint footprint{.scratch = RowTable::bytes(limits)};
  for (const Weight& weight : program.weights) footprint.weights.push_back(sizeof(float) * weight_size(weight));
  for (const Buffer& buffer : program.buffers) footprint.scratch += sizeof(float) * limits.tokens * buffer.width;
  for (const Cache& cache : program.caches) footprint.page += sizeof(float) * page_size(cache);
  return footprint;
}

Interpreter::Interpreter(const Program& program, const StepLimits& limits, const WeightSource& source,
                         const LoadProgress& progress)
    : program_(program), table_(limits) {
  const std::vector<size_t> bytes = measure(program, limits).weights;
  const uint64_t total = std::reduce(bytes.begin(), bytes.end());
  uint64_t done = 0;
  for (const Weight& weight : program.weights) {
    weights_.push_back(load(weight, source));
    if (progress) progress(done += bytes[weights_.size() - 1], total);
  }
  for (const Buffer& buffer : program.buffers) buffers_.emplace_back(size_t{1} * limits.tokens * buffer.width);
  for (const Cache& cache : program.caches) caches_.emplace_back(limits.pages * page_size(cache));
}

void Interpreter::submit(Step& step) {
  table_.fill(step, program_.vocabulary);
  step_ = &step;
}

void Interpreter::wait() {
  walk_ops(program_, step_->pass, [&](size_t index) {
    Op op = program_.ops[index];
    // An op's last value says which rows it runs on.
    Rows rows = Rows::Tokens;
    visit_values(op, [&](const Value& value) { rows = program_.buffers[value.buffer].rows; });
    for (int row = 0; row < std::ssize(table_[rows]); ++row)
      std::visit([&](const auto& typed) { run(typed, row); }, op);
  });
}

void Interpreter::copy_page(PageId from, PageId to) {
  for (size_t cache = 0; cache < caches_.size(); ++cache) {
    const size_t size = page_size(program_.caches[cache]);
    std::copy_n(&caches_[cache][from * size], size, &caches_[cache][to * size]);
  }
}

std::span<float> Interpreter::view(const Value& value, int row) {
  const size_t width = program_.buffers[value.buffer].width;
  return std::span(buffers_[value.buffer]).subspan(row * width + value.offset, value.width);
}

Vector Interpreter::read(const Value& value, int row) { return {view(value, row).begin(), view(value, row).end()}; }

void Interpreter::write(const Value& value, int row, std::span<const float> numbers) {
  std::ranges::copy(numbers.first(value.width), view(value, row).begin());
}

const RowTable::Row& Interpreter::place(const Value& value, int row) const {
  return table_[program_.buffers[value.buffer].rows][row];
}

std::span<float> Interpreter::entry(CacheId cache, const SequenceRun& run, int position, int head) {
  const Cache& shape = program_.caches[cache];
  const size_t slot = size_t{kPageTokens} * run.pages[position / kPageTokens] + position % kPageTokens;
  return std::span(caches_[cache]).subspan((slot * shape.heads + head) * entry_size(shape), entry_size(shape));
}

Vector Interpreter::normalise(Vector x, const std::optional<RmsNorm>& norm) const {
  if (!norm) return x;
  const double size = std::sqrt(dot(x, x.data()) / static_cast<double>(x.size()) + norm->epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(x[i] / size * weights_[norm->weight][i]);
  return add_bias(std::move(x), norm->bias);
}

Vector Interpreter::add_bias(Vector x, std::optional<WeightId> bias) const {
  if (bias) add_scaled(x, 1, weights_[*bias]);
  return x;
}

Vector Interpreter::rotate(Vector x, const Rotation& rotation, int row) {
  const Vector angles = read(rotation.angles, row);
  const size_t pairs = angles.size() / 2;
  const bool interleaved = rotation.pairing == Pairing::Interleaved;
  for (size_t i = 0; i < pairs; ++i) {
    float& a = x[interleaved ? 2 * i : i];
    float& b = x[interleaved ? 2 * i + 1 : i + pairs];
    const float turned = a * angles[i] - b * angles[pairs + i];
    b = b * angles[i] + a * angles[pairs + i];
    a = turned;
  }
  return x;
}

Vector Interpreter::multiply(WeightId weight, int matrix, Vector x) const {
  const Weight& shape = program_.weights[weight];
  x.resize(held_columns(shape));
  const Format& format = shape.format;
  if (format.rotated) int8::rotate_row(x);
  if (format.layout == Layout::Int8) {
    round_to_int8(x, int8::kActivationGroup, int8::to_activation_codes);
  } else if (format.is_integer()) {
    round_to_int8(x, coded::run_inputs(format.coding), int8::to_paired_codes);
  }
  if (format.bf16_activations) round_to(Layout::BF16, x);
  Vector y(shape.rows);
  for (size_t row = 0; row < y.size(); ++row) {
    y[row] = static_cast<float>(dot(x, &weights_[weight][(matrix * y.size() + row) * x.size()]));
  }
  return y;
}

Vector Interpreter::gated(const op::GatedWeights& weights, int matrix, const Vector& x) const {
  const Vector gate = add_bias(multiply(weights.gate, matrix, x), weights.gate_bias);
  Vector hidden = add_bias(multiply(weights.up, matrix, x), weights.up_bias);
  for (size_t i = 0; i < hidden.size(); ++i) hidden[i] *= gate[i] / (1 + std::exp(-gate[i]));
  return add_bias(multiply(weights.down, matrix, hidden), weights.down_bias);
}

void Interpreter::store(CacheId cache, const Row& at, int head, const Vector& first, const Vector& second) {
  const auto stored = entry(cache, *at.run, at.position, head);
  std::copy_n(as_cached(program_.cache_type, first).begin(), first.size(), stored.begin());
  std::copy_n(as_cached(program_.cache_type, second).begin(), second.size(), stored.subspan(first.size()).begin());
}

Vector Interpreter::attend(CacheId cache, const Row& at, int head, const Vector& query, float scale,
                           std::span<const float> chosen) {
  const Cache& shape = program_.caches[cache];
  const bool sparse = !chosen.empty() && at.position >= std::ssize(chosen);
  const auto nth_entry = [&](int i) { return entry(cache, *at.run, sparse ? std::bit_cast<int>(chosen[i]) : i, head); };
  std::vector<double> scores(sparse ? chosen.size() : at.position + 1);
  for (int i = 0; i < std::ssize(scores); ++i) scores[i] = scale * dot(query, nth_entry(i).data());
  const std::vector<double> shares = softmax(scores);
  Vector mixed(shape.value_width);
  for (int i = 0; i < std::ssize(scores); ++i) {
    add_scaled(mixed, shares[i], nth_entry(i).subspan(shape.latent ? 0 : shape.key_width));
  }
  return mixed;
}

void Interpreter::run(const op::Embed& op, int row) {
  const Weight& table = program_.weights[op.table];
  const float* first = &weights_[op.table][place(op.out, row).token() * held_columns(table)];
  Vector embedding(first, first + held_columns(table));
  if (table.format.rotated) int8::rotate_row(embedding);
  write(op.out, row, embedding);
}

void Interpreter::run(const op::ReadHidden& op, int row) {
  write(op.out, row, step_->hidden_in.subspan(size_t{1} * row * op.out.width));
}

void Interpreter::run(const op::WriteHidden& op, int row) {
  std::ranges::copy(view(op.in, row), &step_->hidden_out[size_t{1} * row * op.in.width]);
}

void Interpreter::run(const op::Angles& op, int row) {
  const size_t pairs = op.frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const float angle = static_cast<float>(place(op.out, row).position) * op.frequencies[i];
    view(op.out, row)[i] = op.magnitude * std::cos(angle);
    view(op.out, row)[pairs + i] = op.magnitude * std::sin(angle);
  }
}

void Interpreter::run(const op::SelectRows& op, int row) {
  write(op.out, row, view(op.in, place(op.out, row).token_row));
}

void Interpreter::run(const op::AddNorm& op, int row) {
  if (op.addend) add_scaled(view(op.stream, row), 1, view(*op.addend, row));
  write(op.out, row, normalise(read(op.stream, row), op.norm));
}

void Interpreter::run(const op::Linear& op, int row) {
  write(op.out, row, add_bias(multiply(op.weight, 0, read(op.in, row)), op.bias));
}

void Interpreter::run(const op::Mlp& op, int row) { write(op.out, row, gated(op.weights, 0, read(op.in, row))); }

void Interpreter::run(const op::Route& op, int row) {
  write(op.out, row, route(op.routing, view(op.logits, row), op.bias ? weights_[*op.bias] : Vector(op.logits.width)));
}

void Interpreter::run(const op::Experts& op, int row) {
  const Vector choices = read(op.choices, row);
  const size_t chosen = choices.size() / 2;
  Vector sum = op.addend ? read(*op.addend, row) : Vector(op.out.width);
  for (size_t i = 0; i < chosen; ++i) {
    add_scaled(sum, choices[chosen + i], gated(op.weights, static_cast<int>(choices[i]), read(op.in, row)));
  }
  write(op.out, row, sum);
}

void Interpreter::run(const op::StoreKeysValues& op, int row) {
  const Cache& cache = program_.caches[op.cache];
  for (int head = 0; head < cache.heads; ++head) {
    const Vector key = read(op.key.columns(head * cache.key_width, cache.key_width), row);
    const Vector value = read(op.value.columns(head * cache.value_width, cache.value_width), row);
    store(op.cache, place(op.key, row), head, rotate(normalise(key, op.norm), op.rotation, row), value);
  }
}

void Interpreter::run(const op::Attention& op, int row) {
  const Cache& cache = program_.caches[op.cache];
  const int heads = op.query.width / cache.key_width;
  for (int head = 0; head < heads; ++head) {
    Vector query = read(op.query.columns(head * cache.key_width, cache.key_width), row);
    query = rotate(normalise(query, op.norm), op.rotation, row);
    const Vector mixed = attend(op.cache, place(op.out, row), head / (heads / cache.heads), query, op.scale);
    write(op.out.columns(head * cache.value_width, cache.value_width), row, mixed);
  }
}

void Interpreter::run(const op::StoreLatent& op, int row) {
  const int rank = program_.caches[op.cache].value_width;
  store(op.cache, place(op.in, row), 0, normalise(read(op.in.columns(0, rank), row), op.norm),
        rotate(read(op.in.columns(rank, op.in.width - rank), row), op.rotation, row));
}

void Interpreter::run(const op::StoreIndexKey& op, int row) {
  Vector key = read(op.in, row);
  const auto mean = static_cast<float>(std::reduce(key.begin(), key.end(), 0.0) / op.in.width);
  for (float& number : key) number -= mean;
  store(op.cache, place(op.in, row), 0, rotate(normalise(key, op.norm), op.rotation, row), {});
}

void Interpreter::run(const op::ChooseKeys& op, int row) {
  const Row& at = place(op.out, row);
  if (at.position < op.out.width) return;
  const int width = program_.caches[op.cache].key_width;
  std::vector<double> ratings(at.position + 1);
  for (int head = 0; head < op.weights.width; ++head) {
    const Vector query = rotate(read(op.query.columns(head * width, width), row), op.rotation, row);
    const float weight = view(op.weights, row)[head];
    for (int position = 0; position <= at.position; ++position) {
      ratings[position] += weight * std::max(dot(query, entry(op.cache, *at.run, position, 0).data()), 0.0);
    }
  }
  write(op.out, row, choose_keys(std::move(ratings), op.out.width));
}

void Interpreter::run(const op::LatentAttention& op, int row) {
  const Vector chosen = op.chosen ? read(*op.chosen, row) : Vector();
  const int plain = program_.weights[op.query_down].columns;
  const int rotated = op.rotation.angles.width;
  const int value_width = program_.weights[op.value_up].rows;
  for (int head = 0; head < op.out.width / value_width; ++head) {
    const int first = head * (plain + rotated);
    Vector query = multiply(op.query_down, head, read(op.query.columns(first, plain), row));
    const Vector turned = rotate(read(op.query.columns(first + plain, rotated), row), op.rotation, row);
    query.insert(query.end(), turned.begin(), turned.end());
    const Vector latent = attend(op.cache, place(op.out, row), 0, query, op.scale, chosen);
    write(op.out.columns(head * value_width, value_width), row, multiply(op.value_up, head, latent));
  }
}

void Interpreter::run(const op::Sample& op, int row) {
  sample(multiply(op.head, 0, read(op.in, row)), place(op.in, row).position, step_->outputs[row]);
}

}  // namespace minke::reference
