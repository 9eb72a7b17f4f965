#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

namespace minke {
namespace {

constexpr int kLeastExpectedDraws = 64;
// A request that does not fit lets this many younger ones pass, from among this many behind it.
constexpr int kMostOvertakes = 8;

// Pages that a sequence lacks for the tokens that it has.
int pages_needed(const Sequence& sequence) {
  return pages_for(sequence.size()) - static_cast<int>(sequence.table().pages.size());
}

// And for the output that it is expected to add. Few requests reach their limit, but a long reply tends to go on, so
// each retraction buys more room than the one before.
int pages_expected(const Sequence& sequence) {
  const int draws = std::min(sequence.draws_left(), std::max(kLeastExpectedDraws, sequence.generated() / 2));
  return pages_needed(sequence) + pages_for(sequence.size() + draws) - pages_for(sequence.size());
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
      planner_(cache_, limits_.tokens, options.chunk_seconds) {}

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
  waiting_.emplace(ticket, Waiting{std::make_unique<Sequence>(ticket, std::move(request))});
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
  batch_.clear();
  chunks_.clear();

  retract_until_all_fit();
  for (const auto& sequence : running_) adopt(*sequence);
  admit();
  for (const auto& sequence : running_) {
    if (sequence->pending() == 1) {
      add_run(*sequence, 1);
    } else {
      chunks_.push_back({.sequence = sequence.get()});
    }
  }
  planner_.plan(chunks_, step_);
  for (const Chunk& chunk : chunks_) {
    if (chunk.tokens > 0) add_run(*chunk.sequence, chunk.tokens);
  }
}

void Scheduler::run_step() {
  const double start = clock_();
  executor_.submit(step_);
  executor_.wait();
  planner_.learn(step_, clock_() - start);

  std::span<const Output> outputs = step_.outputs;
  for (size_t index = 0; index < batch_.size(); ++index) {
    const SequenceRun& run = step_.runs[index];
    complete_run(*batch_[index], run, outputs.first(run.outputs));
    outputs = outputs.subspan(run.outputs);
  }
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

// Afterwards the pool can give every running sequence the pages for all of its tokens, so nothing later in the step
// runs short. One sequence alone always fits.
void Scheduler::retract_until_all_fit() {
  int needed = 0;
  for (const auto& sequence : running_) needed += pages_needed(*sequence);
  while (needed > cache_.pool().available()) {
    Sequence& youngest = *running_.back();
    needed -= pages_needed(youngest);
    cache_.publish(youngest.table(), youngest.tokens());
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
  batch_.push_back(&sequence);
}

void Scheduler::complete_run(Sequence& sequence, const SequenceRun& run, std::span<const Output> outputs) {
  // Generated tokens are published when the sequence leaves, since nobody can ask for them much sooner.
  const bool decoding = sequence.decoding();
  std::optional<Update> update = sequence.complete_run(run, outputs);
  if (update && update->finish) return retire(sequence, std::move(*update));
  if (!decoding) cache_.publish(sequence.table(), sequence.tokens());
  if (update) updates_.emplace_back(sequence.ticket(), std::move(*update));
}

void Scheduler::retire(Sequence& sequence, Update last) {
  PageTable& table = sequence.table();
  // Even a failed sequence is published first, so that its own pages are the closest match to its tokens.
  cache_.publish(table, sequence.tokens());
  if (last.finish == Finish::Failed) {
    cache_.distrust(table.salt, sequence.tokens().first(table.length));
  } else if (last.finish != Finish::Aborted || sequence.decoding()) {
    cache_.vouch(table);
  }
  cache_.release(table);
  updates_.emplace_back(sequence.ticket(), std::move(last));
  running_.erase(std::ranges::lower_bound(running_, sequence.ticket(), {}, &Sequence::ticket));
}

}  // namespace minke
