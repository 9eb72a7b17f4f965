#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

namespace minke {
namespace {

constexpr int kLeastExpectedDraws = 64;
// A request that does not fit lets this many younger ones pass, from among this many behind it.
constexpr int kMostOvertakes = 8;

// The pages that a sequence lacks for its tokens and the output that it is expected to add. Few requests reach their
// limit, but a long reply tends to go on, so each retraction buys more room than the one before.
int pages_expected(const Sequence& sequence) {
  const int draws = std::min(sequence.draws_left(), std::max(kLeastExpectedDraws, sequence.generated() / 2));
  return sequence.pages_lacking(draws);
}

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Scheduler::Scheduler(Executor& executor, const EngineOptions& options, std::function<double()> clock)
    : executor_(executor),
      limits_(options.limits),
      clock_(std::move(clock)),
      cache_(limits_.pages, options.prefix_cache),
      planner_(cache_, limits_.tokens, options.chunk_seconds) {
  if (!options.speculation) return;
  drafter_ = options.speculation->drafter;
  speculator_.emplace(*options.speculation, cache_, limits_.tokens, [this](Step& step) { return timed_run(step); });
  step_.hidden_out = speculator_->hidden();
}

void Scheduler::add(Ticket ticket, Request request) {
  // The caller has checked this, but a slip would stop the queue for everyone.
  const int64_t prompt = std::ssize(request.prompt);
  if (prompt == 0 || request.max_new_tokens < 0 || prompt + request.max_new_tokens > limits_.context) {
    updates_.emplace_back(
        ticket, Update{.finish = Finish::Failed,
                       .failure = fmt::format("A context of {} cannot serve {} prompt tokens and {} new ones.",
                                              limits_.context, prompt, request.max_new_tokens)});
    return;
  }
  waiting_.emplace(ticket, Waiting{std::make_unique<Sequence>(ticket, std::move(request), drafter_)});
}

void Scheduler::abort(Ticket ticket) {
  if (const auto queued = waiting_.extract(ticket)) {
    updates_.emplace_back(ticket, queued.mapped().sequence->ending(Finish::Aborted));
  } else if (const auto found = std::ranges::find(running_, ticket, &Sequence::ticket); found != running_.end()) {
    retire(**found, (*found)->ending(Finish::Aborted));
  }
}

void Scheduler::end_all(Finish finish, const std::string& failure) {
  for (const auto& sequence : running_) {
    cache_.release(sequence->table());
    updates_.emplace_back(sequence->ticket(), sequence->ending(finish, failure));
  }
  for (const auto& [ticket, queued] : waiting_) updates_.emplace_back(ticket, queued.sequence->ending(finish, failure));
  running_.clear();
  waiting_.clear();
}

bool Scheduler::flush_cache() {
  if (busy()) return false;
  cache_.flush();
  return true;
}

void Scheduler::prepare_step() {
  step_.runs.clear();
  step_.outputs.clear();
  turns_.clear();
  chunks_.clear();

  retract_until_all_fit();
  for (const auto& sequence : running_) adopt(*sequence);
  admit();
  for (const auto& sequence : running_) {
    if (sequence->pending() > 1) chunks_.push_back({.sequence = sequence.get()});
  }
  // Drafts leave prompts at least half of the spare rows.
  int draft_rows = limits_.tokens - static_cast<int>(running_.size() - chunks_.size());
  if (!chunks_.empty()) draft_rows /= 2;
  for (const auto& sequence : running_) {
    if (sequence->pending() > 1) continue;
    const int drafts = std::min(sequence->drafts().offered, draft_rows);
    draft_rows -= drafts;
    add_run(*sequence, 1 + drafts);
  }
  planner_.plan(chunks_, step_);
  for (const Chunk& chunk : chunks_) {
    if (chunk.tokens > 0) add_run(*chunk.sequence, chunk.tokens);
  }
}

void Scheduler::run_step() {
  const double seconds = timed_run(step_);
  planner_.learn(step_, seconds);
  if (speculator_ && std::ranges::all_of(turns_, &Turn::decoding)) speculator_->learn(step_, seconds);

  std::span<const Output> outputs = step_.outputs;
  for (size_t index = 0; index < turns_.size(); ++index) {
    const SequenceRun& run = step_.runs[index];
    turns_[index].update = turns_[index].sequence->complete_run(run, outputs.first(run.outputs));
    outputs = outputs.subspan(run.outputs);
  }
  // A page holds the draft's entries too, so they are written before it is published.
  if (speculator_) draft();
  for (Turn& turn : turns_) conclude(turn);
}

EngineStatus Scheduler::status() const {
  const PagePool& pool = cache_.pool();
  return {.running = static_cast<int>(running_.size()),
          .waiting = static_cast<int>(waiting_.size()),
          .free_pages = pool.free_count(),
          .cached_pages = pool.idle_count(),
          .used_pages = pool.used_count(),
          .evicted_pages = cache_.evicted_pages()};
}

int Scheduler::pages_needed() const {
  int needed = 0;
  for (const auto& sequence : running_) needed += sequence->pages_lacking(0);
  return needed;
}

// Afterwards the pool can give every running sequence the pages for all of its tokens, so nothing later in the step
// runs short. One sequence alone always fits.
void Scheduler::retract_until_all_fit() {
  int needed = pages_needed();
  while (needed > cache_.pool().available()) {
    Sequence& youngest = *running_.back();
    needed -= youngest.pages_lacking(0);
    youngest.drop_drafts();
    cache_.publish(youngest.table(), youngest.keys());
    cache_.release(youngest.table());
    youngest.note_retraction();
    // It has started to answer, so nothing may overtake it.
    waiting_.emplace(youngest.ticket(), Waiting{std::move(running_.back()), kMostOvertakes});
    running_.pop_back();
  }
}

void Scheduler::admit() {
  int expected = 0;
  for (const auto& sequence : running_) expected += pages_expected(*sequence);

  int passed = 0;
  auto next = waiting_.begin();
  while (next != waiting_.end() && std::ssize(running_) < limits_.sequences) {
    Sequence& sequence = *next->second.sequence;
    const int cost = pages_expected(sequence) - cache_.held_pages(sequence.table().salt, sequence.reusable());
    if (expected + cost > cache_.pool().available()) {
      if (next->second.overtaken >= kMostOvertakes || ++passed > kMostOvertakes) return;
      ++next;
      continue;
    }
    running_.insert(std::ranges::upper_bound(running_, sequence.ticket(), {}, &Sequence::ticket),
                    std::move(next->second.sequence));
    next = waiting_.erase(next);
    adopt(sequence);
    expected += pages_expected(sequence);

    bool patient = true;
    for (auto older = waiting_.begin(); older != next; ++older) patient &= ++older->second.overtaken < kMostOvertakes;
    if (!patient) return;
  }
}

void Scheduler::adopt(Sequence& sequence) {
  const int before = sequence.table().length;
  if (const auto copy = cache_.adopt(sequence.table(), sequence.reusable())) executor_.copy_page(copy->from, copy->to);
  sequence.note_cached(sequence.table().length - before);
}

void Scheduler::add_run(Sequence& sequence, int tokens) {
  cache_.grow(sequence.table(), sequence.table().length + tokens);
  sequence.add_run(step_, tokens);
  turns_.push_back({.sequence = &sequence, .decoding = sequence.decoding()});
}

double Scheduler::timed_run(Step& step) {
  const double start = clock_();
  executor_.submit(step);
  executor_.wait();
  return clock_() - start;
}

void Scheduler::draft() {
  orders_.clear();
  for (int row = 0; const Turn& turn : turns_) {
    const SequenceRun& run = step_.runs[orders_.size()];
    orders_.push_back({.sequence = turn.sequence,
                       .first_row = row,
                       .kept_rows = turn.sequence->table().length - run.position,
                       .published = turn.finished() || !turn.decoding,
                       .decodes = turn.update && !turn.finished()});
    row += static_cast<int>(run.tokens.size());
  }
  speculator_->draft(orders_, cache_.pool().available() - pages_needed());
}

void Scheduler::conclude(Turn& turn) {
  Sequence& sequence = *turn.sequence;
  if (turn.finished()) return retire(sequence, std::move(*turn.update));
  // Generated tokens are published when the sequence leaves, since nobody can ask for them much sooner.
  if (!turn.decoding) cache_.publish(sequence.table(), sequence.keys());
  if (turn.update) updates_.emplace_back(sequence.ticket(), std::move(*turn.update));
}

void Scheduler::retire(Sequence& sequence, Update last) {
  const bool tested = last.finish != Finish::Aborted || sequence.decoding();
  sequence.drop_drafts();
  PageTable& table = sequence.table();
  // Even a failed sequence is published first, so that its own pages are the closest match to its tokens.
  cache_.publish(table, sequence.keys());
  if (last.finish == Finish::Failed) {
    cache_.distrust(table.salt, sequence.keys().first(table.length));
  } else if (tested) {
    cache_.vouch(table);
  }
  cache_.release(table);
  updates_.emplace_back(sequence.ticket(), std::move(last));
  running_.erase(std::ranges::lower_bound(running_, sequence.ticket(), {}, &Sequence::ticket));
}

}  // namespace minke
