#include "api/generations.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "api/responses.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/engine.h"
#include "http/sse.h"

namespace minke::api {
namespace {

Ending shutdown_ending(const std::string& reason) { return {.message = reason, .status = 503}; }

}  // namespace

// Other threads touch only its inbox and the choices' ids. The rest belongs to whoever has set `running_`.
class Generations::Generation : public std::enable_shared_from_this<Generation> {
 public:
  Generation(Generations& owner, GenerationRequest request, std::unique_ptr<ReplyFormat> format,
             std::shared_ptr<http::Exchange> exchange)
      : owner_(owner),
        engine_(*owner.context_.model.engine),
        workers_(owner.workers_),
        exchange_(std::move(exchange)),
        format_(std::move(format)),
        id_(std::move(request.id)),
        stream_(request.stream),
        lease_(std::move(request.lease)),
        tickets_(request.sequences.size()),
        open_(request.sequences.size()) {
    for (Sequence& sequence : request.sequences) {
      choices_.emplace_back(choices_.size(), std::move(sequence), owner.context_.model.tokenizer);
    }
  }

  void start() {
    const std::weak_ptr<Generation> weak = weak_from_this();
    for (Choice& choice : choices_) {
      tickets_[choice.index()] = engine_.submit(choice.take_work(), [weak, index = choice.index()](Update update) {
        if (const auto self = weak.lock()) self->deliver(Message{index, std::move(update)});
      });
      if (!tickets_[choice.index()]) {
        exchange_->send(format_->error(503, "The request queue is full; try again shortly."));
        return retire();
      }
    }
    // Nothing can be refused from here on, and the head must go out for heartbeats to follow.
    if (stream_) exchange_->begin_stream(std::string(http::kEventStream), std::string(http::kEventHeartbeat));
    exchange_->watch([weak] {
      if (const auto self = weak.lock()) self->deliver(std::nullopt);
    });
    yield();
  }

  void abort(std::optional<std::string_view> id, const Ending& ending) {
    for (const Choice& choice : choices_) {
      if (!id || id == id_ || id == choice.prompt().id || id == choice.id()) deliver(Message{choice.index(), ending});
    }
  }

 private:
  struct Message {
    size_t choice;
    std::variant<Update, Ending> news;
  };

  // Without a message, it only has the exchange looked at again.
  void deliver(std::optional<Message> message) {
    std::unique_lock lock(mutex_);
    if (message) inbox_.push_back(std::move(*message));
    woken_ = true;
    if (std::exchange(running_, true)) return;
    lock.unlock();
    schedule();
  }

  void schedule() {
    workers_->post([self = shared_from_this()] { self->run(); });
  }

  // Goes to the back of the workers' queue if there is more to do, so that one busy request cannot hold a thread.
  void yield() {
    std::unique_lock lock(mutex_);
    running_ = woken_;
    if (!running_) return;
    lock.unlock();
    schedule();
  }

  std::vector<Message> take_inbox() {
    const std::lock_guard lock(mutex_);
    woken_ = false;
    return std::exchange(inbox_, {});
  }

  void run() {
    try {
      for (Message& message : take_inbox()) apply(message);
      if (exchange_->gone() || reply()) return retire();
      yield();
    } catch (const std::exception& error) {
      log::error("a reply could not be written: {}", error.what());
      exchange_->send(format_->error(500, error.what()));
      retire();
    }
  }

  void apply(Message& message) {
    Choice& choice = choices_[message.choice];
    if (choice.ended()) return;
    if (auto* update = std::get_if<Update>(&message.news)) {
      if (update->finish) tickets_[choice.index()].reset();
      try {
        lease_.grow(score_bytes(choice.prompt().logprobs, std::ssize(update->output)));
        choice.advance(std::move(*update));
      } catch (const InputError& error) {
        choice.end({.message = error.what(), .status = 400});
      } catch (const NoRoom& error) {
        choice.end({.message = error.what(), .status = error.status});
      }
    } else {
      choice.end(std::get<Ending>(message.news));
    }
    if (choice.ended()) note_end(choice);
    if (stream_) report(choice);
  }

  void note_end(const Choice& choice) {
    --open_;
    release(choice);
    const Ending& ending = *choice.progress().ending;
    if (!ending.status) return;
    failure_ = ending;
    open_ = 0;
    for (Choice& other : choices_) {
      other.end(ending);
      release(other);
    }
  }

  // While the client lags, progress gathers in the choice, to be sent as one event later.
  void report(Choice& choice) {
    if (!choice.has_news() || exchange_->congested() || exchange_->gone()) return;
    exchange_->write(format_->events(choice));
    choice.mark_reported();
  }

  // Returns whether the reply is complete.
  bool reply() {
    if (stream_) {
      for (Choice& choice : choices_) report(choice);
      if (open_ > 0 || std::ranges::any_of(choices_, &Choice::has_news)) return false;
      exchange_->write(format_->closing_events(choices_));
      exchange_->end_stream();
    } else if (failure_) {
      exchange_->send(format_->error(*failure_->status, failure_->message));
    } else if (open_ == 0) {
      exchange_->send(json_response(format_->whole(choices_)));
    }
    return open_ == 0;
  }

  void release(const Choice& choice) {
    if (const auto ticket = std::exchange(tickets_[choice.index()], std::nullopt)) engine_.abort(*ticket);
  }

  // `running_` stays set, so it never runs again.
  void retire() {
    for (const Choice& choice : choices_) release(choice);
    owner_.forget(shared_from_this());
  }

  Generations& owner_;
  Engine& engine_;
  std::shared_ptr<Workers> workers_;  // shared, since the engine may deliver while the server is destroyed
  std::shared_ptr<http::Exchange> exchange_;
  std::unique_ptr<ReplyFormat> format_;
  std::string id_;
  bool stream_;
  Lease lease_;
  std::vector<Choice> choices_;
  std::vector<std::optional<Engine::Ticket>> tickets_;  // of the choices that the engine still works on
  size_t open_;
  std::optional<Ending> failure_;

  std::mutex mutex_;
  std::vector<Message> inbox_;
  bool woken_ = false;
  bool running_ = true;  // start() has it first
};

void Generations::start(GenerationRequest request, std::unique_ptr<ReplyFormat> format,
                        std::shared_ptr<http::Exchange> exchange) {
  const auto generation =
      std::make_shared<Generation>(*this, std::move(request), std::move(format), std::move(exchange));
  {
    const std::lock_guard lock(mutex_);
    active_.insert(generation);
    if (shut_down_) generation->abort(std::nullopt, shutdown_ending(*shut_down_));
  }
  generation->start();
}

void Generations::abort(std::optional<std::string_view> id) {
  const Ending ending{.message = "The request was aborted."};
  const std::lock_guard lock(mutex_);
  for (const auto& generation : active_) generation->abort(id, ending);
}

void Generations::shut_down(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!shut_down_) shut_down_ = reason;
  for (const auto& generation : active_) generation->abort(std::nullopt, shutdown_ending(*shut_down_));
}

bool Generations::empty() const {
  const std::lock_guard lock(mutex_);
  return active_.empty();
}

void Generations::forget(const std::shared_ptr<Generation>& generation) {
  const std::lock_guard lock(mutex_);
  active_.erase(generation);
}

}  // namespace minke::api
