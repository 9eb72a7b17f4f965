#include "engine/engine.h"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include <pthread.h>

#include "base/log.h"
#include "engine/scheduler.h"
#include "engine/throughput.h"

namespace minke {
namespace {

// Runs `action`, and says what it threw.
template <class Action>
std::optional<std::string> failure_of(Action&& action) {
  try {
    std::forward<Action>(action)();
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception";
  }
}

}  // namespace

// The thread that owns the scheduler, and the mailbox through which other threads reach it.
class Engine::Loop {
 public:
  Loop(Executor& executor, const EngineOptions& options)
      : options_(options), scheduler_(executor, options), status_(scheduler_.status()), thread_([this] { run(); }) {}

  ~Loop() {
    post([&] { inbox_.stop = true; });
    thread_.join();
  }

  std::optional<Ticket> submit(Request request, UpdateSink sink) {
    std::optional<Ticket> ticket;
    post([&] {
      // A request that is only waiting for this step to end, with a slot free for it, is not in the queue.
      const int free_slots = status_.waiting == 0 ? options_.limits.sequences - status_.running : 0;
      if (status_.waiting + uncounted_ - free_slots >= options_.max_queued) return;
      ticket = next_ticket_++;
      inbox_.arrivals.push_back({*ticket, std::move(request), std::move(sink)});
      ++uncounted_;
    });
    return ticket;
  }

  void abort(Ticket ticket) {
    post([&] { inbox_.aborts.push_back(ticket); });
  }

  void flush_cache(std::function<void(bool)> done) {
    post([&] { inbox_.flushes.push_back(std::move(done)); });
  }

  EngineStatus status() const {
    const std::scoped_lock lock(mutex_);
    EngineStatus status = status_;
    status.waiting += uncounted_;
    return status;
  }

 private:
  struct Arrival {
    Ticket ticket;
    Request request;
    UpdateSink sink;
  };

  struct Mail {
    std::vector<Arrival> arrivals;
    std::vector<Ticket> aborts;
    std::vector<std::function<void(bool)>> flushes;
    bool stop = false;

    bool empty() const { return arrivals.empty() && aborts.empty() && flushes.empty() && !stop; }
  };

  template <class Change>
  void post(Change&& change) {
    const std::scoped_lock lock(mutex_);
    std::forward<Change>(change)();
    wake_.notify_one();
  }

  void run() {
    pthread_setname_np(pthread_self(), "engine");
    for (bool stopping = false;;) {
      Mail mail;
      {
        std::unique_lock lock(mutex_);
        // The sinks of the last requests may still post mail, which is answered before the thread ends.
        if (stopping && inbox_.empty()) return;
        wake_.wait(lock, [&] { return scheduler_.busy() || !inbox_.empty(); });
        std::swap(mail, inbox_);
      }
      stopping |= mail.stop;
      read(mail, stopping);
      if (scheduler_.busy()) step();
      report();
    }
  }

  void read(Mail& mail, bool stopping) {
    for (Arrival& arrival : mail.arrivals) {
      sinks_.emplace(arrival.ticket, std::move(arrival.sink));
      scheduler_.add(arrival.ticket, std::move(arrival.request));
      ++newly_counted_;
    }
    for (const Ticket ticket : mail.aborts) scheduler_.abort(ticket);
    if (failure_) scheduler_.end_all(Finish::Failed, *failure_);
    if (stopping) scheduler_.end_all(Finish::Aborted);
    for (const auto& done : mail.flushes) {
      const bool flushed = scheduler_.flush_cache();
      report();
      if (const auto failure = failure_of([&] { done(flushed); })) log::error("Cannot answer a flush: {}", *failure);
    }
  }

  void step() {
    const auto failure = failure_of([&] {
      const double start = steady_seconds();
      scheduler_.prepare_step();
      report();
      scheduler_.run_step();
      throughput_.count(scheduler_.step(), scheduler_.updates(), steady_seconds() - start, scheduler_.status());
    });
    if (!failure) return;
    failure_ = fmt::format("The engine has stopped, because a step failed: {}", *failure);
    log::error("{}", *failure_);
    scheduler_.end_all(Finish::Failed, *failure_);
  }

  // The status goes first, so that whoever has a request's last update finds it gone from the counts.
  void report() {
    EngineStatus status = scheduler_.status();
    status.tokens_per_second = scheduler_.busy() ? throughput_.generated_per_second() : 0;
    status.drafts = throughput_.drafts();
    status.healthy = !failure_;
    {
      const std::scoped_lock lock(mutex_);
      status_ = status;
      uncounted_ -= std::exchange(newly_counted_, 0);
    }
    for (auto& [ticket, update] : scheduler_.updates()) deliver(ticket, std::move(update));
    scheduler_.updates().clear();
  }

  void deliver(Ticket ticket, Update update) {
    const auto sink = sinks_.find(ticket);
    const bool last = update.finish.has_value();
    if (const auto failure = failure_of([&] { sink->second(std::move(update)); })) {
      log::error("A request is aborted, because its output cannot be delivered: {}", *failure);
      abort(ticket);
    }
    if (last) sinks_.erase(sink);
  }

  const EngineOptions options_;

  // The thread's own.
  Scheduler scheduler_;
  std::unordered_map<Ticket, UpdateSink> sinks_;
  Throughput throughput_;
  std::optional<std::string> failure_;
  int newly_counted_ = 0;

  // Under the mutex.
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Mail inbox_;
  EngineStatus status_;
  int uncounted_ = 0;  // submitted, and not yet in status_
  Ticket next_ticket_ = 1;

  std::thread thread_;
};

Engine::Engine(Executor& executor, const EngineOptions& options) : loop_(std::make_unique<Loop>(executor, options)) {}

Engine::~Engine() = default;

std::optional<Ticket> Engine::submit(Request request, UpdateSink sink) {
  return loop_->submit(std::move(request), std::move(sink));
}

void Engine::abort(Ticket ticket) { loop_->abort(ticket); }

void Engine::flush_cache(std::function<void(bool)> done) { loop_->flush_cache(std::move(done)); }

EngineStatus Engine::status() const { return loop_->status(); }

}  // namespace minke
