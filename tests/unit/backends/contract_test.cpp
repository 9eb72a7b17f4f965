// What the engine and the planner rely on, beyond right numbers.

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>
#include <numeric>
#include <stdexcept>

#include "backends/cpu/backend.h"
#include "backends/harness.h"
#include "base/error.h"
#include "weights/source.h"

namespace {
std::atomic<size_t> allocations = 0;
}  // namespace

void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) { return operator new(bytes, std::nothrow); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace minke::testing {
namespace {

constexpr StepLimits kLimits{.tokens = 64, .sequences = 4, .context = 64, .pages = 8};

// Each run has one output.
std::vector<Output> run_step(Executor& executor, std::vector<SequenceRun> runs) {
  Step step{.outputs = std::vector<Output>(runs.size(), {.want_logprobs = true})};
  step.runs = std::move(runs);
  executor.submit(step);
  executor.wait();
  return step.outputs;
}

TEST_P(BackendTest, ResultsAreBitIdenticalHoweverTheWorkIsCut) {
  const Schedule whole = {{{0, 600}}};
  Schedule pieces = {{{1, 30}, {0, 7}}, {{0, 245}, {2, 3}}, {{0, 9}, {1, 1}}, {{0, 299, 100}, {2, 200, 0}}};
  pieces.insert(pieces.end(), 20, {{0, 1}});
  pieces.insert(pieces.end(), 20, {{1, 1}, {0, 1}, {2, 1}});

  for (const bool latent : {false, true}) {
    for (const auto& [layout, cache] : {std::pair{Layout::F32, CacheType::F32},
                                        {Layout::BF16, CacheType::BF16},
                                        {Layout::Int8, CacheType::Int16},
                                        {Layout::BF16, CacheType::Int8}}) {
      Program program = with_layout(small_model(latent, /*sampling=*/false), layout);
      program.cache_type = cache;
      const Results expected = run_schedule(*GetParam().make_deterministic(), program, whole);
      const Results actual = run_schedule(*GetParam().make_deterministic(), program, pieces);
      for (int position = 0; position < 600; ++position) {
        if (position >= 261 && position < 460) continue;
        ASSERT_EQ(actual[0][position], expected[0][position]) << cache_type_name(cache) << " at " << position;
      }
    }
  }
}

TEST(CpuBackend, ResultsAreBitIdenticalAtAnyThreadAndTeamCount) {
  const Schedule schedule = {{{0, 530}, {1, 20}}, {{0, 1}}, {{0, 1}, {1, 1}}};
  for (const bool latent : {false, true}) {
    const Program program = with_layout(small_model(latent, /*sampling=*/false), Layout::Int8);
    const auto run = [&](int threads, int teams) {
      return run_schedule(*make_cpu_backend({.threads = threads, .teams = teams, .deterministic = true}), program,
                          schedule);
    };
    const Results expected = run(1, 1);
    for (const auto& [threads, teams] : {std::pair{2, 1}, {3, 1}, {16, 1}, {2, 2}, {3, 2}, {16, 5}}) {
      EXPECT_TRUE(run(threads, teams) == expected) << threads << " threads in " << teams << " teams";
    }
  }
}

Program with_draft_pass(Program main) {
  Builder b(std::move(main));
  const Value token = b.embed({"table"}, 2500, 70);
  const Value both = b.norms_side_by_side(token, {{"left"}, 1e-6F}, b.read_hidden(70), {{"right"}, 1e-6F});
  const Value state = b.linear(both, {{{"joint"}, 70}});
  b.hand_over(state, Rows::Outputs);
  return std::move(b).sample(state, {});
}

TEST_P(BackendTest, AStepAllocatesNothing) {
  for (const bool latent : {false, true}) {
    const Program program = with_layout(with_draft_pass(small_model(latent, /*sampling=*/true)), Layout::Int8);
    const size_t before_binding = allocations;
    const auto executor = GetParam().make()->bind(program, kLimits, unit_weights(), {});
    ASSERT_GT(allocations, before_binding);

    const std::vector<TokenId> tokens(40, 5);
    const std::vector<PageId> pages = {0, 1, 2, 3};
    const std::vector<LogitEdit> edits = {{.token = 1, .bias = 1}};
    std::vector<TokenLogprob> top(3);
    const Output output{.sampler = {1, 40, 0.9F}, .edits = edits, .want_logprobs = true, .top = top};
    Step prompt{.runs = {{0, tokens, pages, 1}}, .outputs = {output}};
    Step decode{.runs = {{40, std::span(tokens).first(1), pages, 1}}, .outputs = {output}};
    std::vector<float> hidden(tokens.size() * program.hidden_width);
    Step draft{prompt.runs, {output}, hidden, hidden, Pass::Draft};

    const size_t before = allocations;
    for (Step* step : {&prompt, &draft, &decode}) {
      executor->submit(*step);
      executor->wait();
    }
    EXPECT_EQ(allocations, before);
  }
}

TEST_P(BackendTest, ACopiedPageContinuesTheSameWay) {
  for (const bool latent : {false, true}) {
    const Program program = with_layout(small_model(latent, /*sampling=*/true), Layout::BF16);
    const auto executor = GetParam().make()->bind(program, kLimits, unit_weights(), {});
    const std::vector<TokenId> tokens = {1, 2, 3, 4, 5};
    const std::vector<PageId> pages = {2, 7, 4};
    const auto on_page = [&](int i) {
      return SequenceRun{5, std::span(tokens).first(1), std::span(pages).subspan(i, 1), 1};
    };
    run_step(*executor, {{0, tokens, pages, 1}});
    executor->copy_page(2, 7);
    const auto outputs = run_step(*executor, {on_page(0), on_page(1), on_page(2)});
    EXPECT_EQ(outputs[1].chosen, outputs[0].chosen);
    EXPECT_NE(outputs[2].chosen, outputs[0].chosen);
  }
}

// Token 0 embeds as NaN.
class PoisonedWeights final : public WeightSource {
  void read_tensor(WeightKind kind, const WeightPart& part, uint64_t first, std::span<float> out) const override {
    const int columns = is_vector(kind) ? 1 : static_cast<int>(part.shape.back());
    const Weight whole{kind,
                       {},
                       static_cast<int>(part.shape[0]),
                       columns,
                       {{{part.tensor, part.shape, 0, static_cast<int>(part.shape[0])}}}};
    unit_weights().read(whole, 0, static_cast<int>(first / columns), out);
    if (kind == WeightKind::Embedding && first == 0) out[3] = NAN;
  }
};

TEST_P(BackendTest, NanFailsItsOwnSequenceAndSpoilsNoPage) {
  for (const bool latent : {false, true}) {
    for (const Layout layout : {Layout::BF16, Layout::Int8}) {
      Program program = small_model(latent, /*sampling=*/true);
      Weight& table = program.weights[std::get<op::Embed>(program.ops.front()).table];
      const Weight head = table;
      table.kind = WeightKind::Embedding;
      std::get<op::Sample>(program.ops.back()).head = static_cast<WeightId>(program.weights.size());
      program.weights.push_back(head);
      program = with_layout(std::move(program), layout);
      const auto executor = GetParam().make()->bind(program, kLimits, PoisonedWeights(), {});

      const std::vector<TokenId> poisoned = {4, 0, 4, 4, 4, 4, 4, 4, 4};
      const std::vector<TokenId> clean = {1, 2, 3};
      const std::vector<PageId> first = {0};
      const std::vector<PageId> second = {1};
      const auto together = run_step(*executor, {{0, poisoned, first, 1}, {0, clean, second, 1}});
      EXPECT_FALSE(together[0].finite);
      EXPECT_TRUE(together[1].finite);
      EXPECT_EQ(run_step(*executor, {{0, clean, first, 1}})[0].chosen, together[1].chosen);
    }
  }
}

TEST_P(BackendTest, RefusesAStepOutsideItsLimits) {
  const Program program = small_model(/*latent=*/false, /*sampling=*/true);
  const auto executor = GetParam().make()->bind(program, kLimits, unit_weights(), {});
  const std::vector<TokenId> tokens = {1, 2500};
  const std::vector<PageId> pages = {0, 8};
  const auto token = std::span(tokens).first(1);
  const auto page = std::span(pages).first(1);
  for (const SequenceRun& run :
       {SequenceRun{0, tokens, page, 1}, {0, token, pages, 1}, {16, token, page, 1}, {0, token, page, 0}}) {
    EXPECT_THROW(run_step(*executor, {run}), std::invalid_argument);
  }
}

TEST_P(BackendTest, LoadingReportsProgressAndCanBeCancelled) {
  const Program program = with_layout(small_model(/*latent=*/true, /*sampling=*/true), Layout::Int8);
  const auto backend = GetParam().make();
  const std::vector<size_t> bytes = backend->measure(program, kLimits).weights;
  uint64_t last = 0;
  backend->bind(program, kLimits, unit_weights(), [&](uint64_t done, uint64_t) {
    EXPECT_GE(done, last);
    last = done;
  });
  EXPECT_EQ(last, std::reduce(bytes.begin(), bytes.end()));
  EXPECT_THROW(backend->bind(program, kLimits, unit_weights(), [](uint64_t, uint64_t) { throw InputError("stop"); }),
               InputError);
}

TEST(CpuBackend, RefusesAnInstructionSetThatItCannotRun) { EXPECT_THROW(make_cpu_backend({.isa = "vax"}), InputError); }

}  // namespace
}  // namespace minke::testing
