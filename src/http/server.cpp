// The only file that includes Boost, which is slow to compile. Beast parses; Asio waits for sockets and timers.
#include "http/server.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "base/open_files.h"
#include "http/call.h"

namespace minke::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
// One type for every completion, so that Asio's machinery is compiled once.
using Completion = std::function<void(error_code)>;

constexpr int kBacklog = 4096;
constexpr int kSpareConnections = 256;  // past the limit, taken only to be told so
constexpr auto kAcceptPause = std::chrono::milliseconds(100);
// Closing a socket with unread input resets it, and the client may lose the answer. So input is discarded for a while.
constexpr auto kLinger = std::chrono::seconds(5);

class Connection;

// What the connections of one server share.
struct Shared {
  ServerLimits limits;
  Handler* handler = nullptr;
  std::shared_ptr<asio::io_context> io = std::make_shared<asio::io_context>(1);
  std::unordered_set<std::shared_ptr<Connection>> connections;
  std::vector<char> read_buffer = std::vector<char>(size_t{64} << 10);
  std::shared_ptr<Switchboard> board = std::make_shared<Switchboard>();

  std::mutex mutex;
  std::condition_variable idle;
  int answering = 0;

  void count_answering(int change) {
    const std::lock_guard lock(mutex);
    answering += change;
    if (answering == 0) idle.notify_all();
  }
};

// Reads at all times, also while it answers, so that a client's leaving is seen at once.
class Connection final : public Wire, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& shared, Socket socket)
      : shared_(shared), limits_(shared.limits), socket_(std::move(socket)), timer_(socket_.get_executor()) {}

  void start() {
    error_code ignored;
    std::ignore = socket_.non_blocking(true, ignored);
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    enter(State::Idle, limits_.idle);
    await(Socket::wait_read, &Connection::read);
  }

  void respond(const Response& response) override {
    if (state_ != State::Answering) return;
    Headers headers = response.headers;
    if (response.status != 204) headers.push_back({"Content-Length", std::to_string(response.body.size())});
    queue_head(response.status, response.content_type, headers);
    if (!head_only_) output_ += response.body;
    complete_ = true;
    flush();
  }

  void begin_stream(std::string_view content_type, std::string heartbeat) override {
    if (state_ != State::Answering) return;
    heartbeat_ = std::move(heartbeat);
    // The second header stops nginx from buffering the stream.
    Headers headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}};
    if (!http10_) headers.push_back({"Transfer-Encoding", "chunked"});
    keep_alive_ = keep_alive_ && !http10_;
    queue_head(200, content_type, headers);
    flush();
  }

  void write(std::string_view data) override {
    streamed_ += data.size();
    write_chunk(data);
  }

  void end_stream() override {
    complete_ = true;
    write_chunk({});
  }

  void close() override {
    if (state_ == State::Closed) return;
    enter(State::Closed, {});
    timer_.cancel();
    error_code ignored;
    std::ignore = socket_.close(ignored);
    if (const auto call = answered_call_.lock()) call->note_gone();
    shared_.connections.erase(shared_from_this());
  }

 private:
  enum class State { Idle, Reading, Answering, Closing, Closed };

  void enter(State state, Clock::duration timeout) {
    if (state_ == State::Answering) shared_.count_answering(-1);
    if (state == State::Answering) shared_.count_answering(1);
    state_ = state;
    set_timer(Clock::now() + timeout);
  }

  Completion then(void (Connection::*step)()) {
    return [self = shared_from_this(), step](error_code error) {
      if (!error && self->state_ != State::Closed) (*self.*step)();
    };
  }

  void await(Socket::wait_type event, void (Connection::*step)()) { socket_.async_wait(event, then(step)); }

  void set_timer(Clock::time_point deadline) {
    timer_.expires_at(deadline);
    timer_.async_wait(then(&Connection::on_timer));
  }

  void on_timer() {
    const auto now = Clock::now();
    if (now < timer_.expiry()) return;
    if (state_ == State::Reading) return refuse(408, "The request took too long to arrive.");
    if (state_ != State::Answering || (blocked_ && now - last_sent_ >= limits_.write)) return close();
    const auto due = last_sent_ + limits_.heartbeat;
    set_timer(due > now ? due : now + limits_.heartbeat);
    if (due <= now && !blocked_ && !heartbeat_.empty()) write_chunk(heartbeat_);
  }

  void read() {
    error_code error;
    const size_t size = socket_.read_some(asio::buffer(shared_.read_buffer), error);
    if (error && error != asio::error::would_block) return close();
    await(Socket::wait_read, &Connection::read);
    // A client that sends far ahead of the answers gets the current one, and must send the rest again.
    if (state_ == State::Answering && input_.size() > limits_.header_bytes) keep_alive_ = false;
    if (state_ == State::Closing || (state_ == State::Answering && !keep_alive_)) return;
    input_.append(shared_.read_buffer.data(), size);
    parse();
  }

  void parse() {
    if (state_ == State::Idle) {
      input_.erase(0, input_.find_first_not_of("\r\n"));
      if (!input_.empty()) begin_request();
    }
    while (state_ == State::Reading && !input_.empty()) {
      const bool had_head = parser_->is_header_done();
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == beast::error::need_more && input_.size() > limits_.header_bytes) error = beast::error::header_limit;
      if (error && error != beast::error::need_more) return refuse_syntax(error);
      if (!had_head && parser_->is_header_done() && !accept_head()) return;
      const size_t body_size = parser_->get().body().size();
      if (call_->charge_body(body_size) > limits_.all_bodies_bytes && body_size > 0) {
        return refuse(503, "The server holds too many large requests; try again shortly.");
      }
      if (parser_->is_done()) return dispatch();
      if (error) return;
    }
  }

  void begin_request() {
    parser_.emplace();
    parser_->header_limit(limits_.header_bytes);
    parser_->body_limit(limits_.body_bytes);
    call_ = std::make_shared<Call>(shared_.board, weak_from_this());
    enter(State::Reading, limits_.read);
  }

  const Request& copy_head() {
    const auto& message = parser_->get();
    const std::string_view target = message.target();
    const size_t mark = target.find('?');
    Request request{.method = message.method_string(), .path = std::string(target.substr(0, mark))};
    if (mark != std::string_view::npos) request.query = target.substr(mark + 1);
    for (const auto& field : message) request.headers.push_back({field.name_string(), field.value()});
    call_->set_head(std::move(request));
    return call_->request();
  }

  bool accept_head() {
    const Request& head = copy_head();
    if (shared_.connections.size() > static_cast<size_t>(limits_.connections)) {
      refuse(503, fmt::format("The server already has {} connections.", limits_.connections));
    } else if (head.header("Transfer-Encoding") && !parser_->chunked()) {
      refuse(400, "The only transfer encoding that the server takes is chunked.");
    } else if (const std::optional<Response> answer = shared_.handler->screen(head)) {
      begin_answer(parser_->is_done());
      respond(*answer);
    } else {
      parser_->eager(true);
      if (parser_->get().version() > 10 && equal_ignoring_case(head.header("Expect").value_or(""), "100-continue")) {
        output_ += "HTTP/1.1 100 Continue\r\n\r\n";
        flush();
      }
    }
    return state_ == State::Reading;
  }

  void refuse_syntax(error_code error) {
    if (error == beast::error::body_limit) {
      refuse(413, fmt::format("The request body is larger than the limit of {} bytes.", limits_.body_bytes));
    } else if (error == beast::error::header_limit) {
      refuse(431, fmt::format("The request headers are larger than the limit of {} bytes.", limits_.header_bytes));
    } else {
      refuse(400, fmt::format("The request is not valid HTTP: {}.", error.message()));
    }
  }

  void refuse(int status, std::string_view message) {
    copy_head();
    begin_answer(false);
    respond(shared_.handler->error(status, message));
  }

  void dispatch() {
    input_.shrink_to_fit();
    call_->open(std::move(parser_->get().body()));
    shared_.handler->handle(begin_answer(true));
  }

  std::shared_ptr<Call> begin_answer(bool request_was_read) {
    keep_alive_ = request_was_read && parser_->keep_alive();
    http10_ = parser_->get().version() == 10;
    head_only_ = call_->request().method == "HEAD";
    common_headers_ = shared_.handler->common_headers(call_->request());
    parser_.reset();
    answered_call_ = call_;
    enter(State::Answering, limits_.heartbeat);
    return std::move(call_);
  }

  void queue_head(int status, std::string_view content_type, const Headers& headers) {
    const std::string_view reason = beast::obsolete_reason(static_cast<beast::status>(status));
    output_ +=
        fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", status, reason, keep_alive_ ? "keep-alive" : "close");
    if (!content_type.empty()) output_ += fmt::format("Content-Type: {}\r\n", content_type);
    for (const Headers* list : {&headers, &std::as_const(common_headers_)}) {
      for (const Header& header : *list) output_ += fmt::format("{}: {}\r\n", header.name, header.value);
    }
    output_ += "\r\n";
  }

  // An empty chunk ends the stream.
  void write_chunk(std::string_view data) {
    if (state_ != State::Answering) return;
    if (http10_) {
      output_ += data;
    } else {
      fmt::format_to(std::back_inserter(output_), "{:x}\r\n{}\r\n", data.size(), data);
    }
    flush();
  }

  void flush() {
    if (blocked_) return;
    last_sent_ = Clock::now();
    while (sent_ < output_.size()) {
      error_code error;
      sent_ += socket_.write_some(asio::buffer(output_) + sent_, error);
      if (error == asio::error::would_block) {
        blocked_ = true;
        return await(Socket::wait_write, &Connection::unblock);
      }
      if (error) return close();
    }
    output_.clear();
    sent_ = 0;
    if (const auto call = answered_call_.lock()) call->note_sent(std::exchange(streamed_, 0));
    if (complete_) finish_answer();
  }

  void unblock() {
    blocked_ = false;
    flush();
  }

  void finish_answer() {
    complete_ = false;
    streamed_ = 0;
    heartbeat_.clear();
    answered_call_.reset();
    output_.shrink_to_fit();
    if (keep_alive_) {
      input_.shrink_to_fit();
      enter(State::Idle, limits_.idle);
      // Posted, so that a run of pipelined requests does not recurse.
      if (!input_.empty()) shared_.board->post([self = shared_from_this()] { self->parse(); });
    } else {
      error_code ignored;
      std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
      enter(State::Closing, kLinger);
    }
  }

  Shared& shared_;
  const ServerLimits& limits_;
  Socket socket_;
  Timer timer_;
  State state_ = State::Idle;

  std::string input_;
  std::optional<beast::request_parser<beast::string_body>> parser_;
  std::shared_ptr<Call> call_;  // while it is read; then the handler owns it

  std::weak_ptr<Call> answered_call_;
  Headers common_headers_;
  std::string heartbeat_;
  bool keep_alive_ = false;
  bool http10_ = false;
  bool head_only_ = false;

  std::string output_;
  size_t sent_ = 0;
  size_t streamed_ = 0;  // how much of output_ the call counts as unsent
  bool blocked_ = false;
  bool complete_ = false;  // output_ holds the end of the answer
  Clock::time_point last_sent_;
};

}  // namespace

class Server::Listener {
 public:
  Listener(const std::string& host, int port, const ServerLimits& limits)
      : shared_{.limits = limits}, acceptor_(*shared_.io), pause_(*shared_.io) {
    shared_.board->congestion_bytes = limits.congestion_bytes;
    shared_.board->post = [weak = std::weak_ptr(shared_.io)](std::function<void()> task) {
      if (const auto io = weak.lock()) asio::post(*io, std::move(task));
    };
    raise_open_file_limit();
    try {
      asio::ip::basic_resolver<tcp, Executor> resolver(*shared_.io);
      endpoint_ = *resolver.resolve(host, std::to_string(port), tcp::resolver::numeric_service).begin();
      acceptor_.open(endpoint_.protocol());
      acceptor_.set_option(Socket::reuse_address(true));
      acceptor_.bind(endpoint_);
      acceptor_.listen(kBacklog);
      acceptor_.non_blocking(true);
      endpoint_ = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
      throw InputError("Cannot listen on {} port {}: {}.", host, port, error.code().message())
          .with_fix("choose another --port or --host.");
    }
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void start(Handler& handler) {
    shared_.handler = &handler;
    accept();
    thread_ = std::thread([this] { shared_.io->run(); });
  }

  void limit_bodies(size_t bytes) {
    shared_.board->post([&limits = shared_.limits, bytes] {
      limits.body_bytes = std::min(limits.body_bytes, bytes);
      limits.all_bodies_bytes = std::min(limits.all_bodies_bytes, bytes);
    });
  }

  bool wait_until_idle(std::chrono::milliseconds patience) {
    std::unique_lock lock(shared_.mutex);
    return shared_.idle.wait_for(lock, patience, [this] { return shared_.answering == 0; });
  }

  void stop() {
    if (!thread_.joinable()) return;
    shared_.board->post([this] {
      acceptor_.close();
      pause_.cancel();
      for (const auto& connection : std::exchange(shared_.connections, {})) connection->close();
    });
    thread_.join();
  }

 private:
  void accept() {
    if (!acceptor_.is_open()) return;
    error_code error;
    while (std::ssize(shared_.connections) < shared_.limits.connections + kSpareConnections) {
      Socket socket(*shared_.io);
      if (acceptor_.accept(socket, error)) break;
      const auto connection = std::make_shared<Connection>(shared_, std::move(socket));
      shared_.connections.insert(connection);
      connection->start();
    }
    Completion again = [this](error_code) { accept(); };
    if (error == asio::error::would_block) return acceptor_.async_wait(Socket::wait_read, std::move(again));
    // There is no room, or no descriptor. Clients wait in the backlog.
    pause_.expires_after(kAcceptPause);
    pause_.async_wait(std::move(again));
  }

  Shared shared_;
  asio::basic_socket_acceptor<tcp, Executor> acceptor_;
  Timer pause_;
  tcp::endpoint endpoint_;
  std::thread thread_;
};

Server::Server(const std::string& host, int port, const ServerLimits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

Server::~Server() { stop(); }

int Server::port() const { return listener_->endpoint().port(); }

bool Server::on_loopback() const { return listener_->endpoint().address().is_loopback(); }

void Server::start(Handler& handler) { listener_->start(handler); }

void Server::limit_bodies(size_t bytes) { listener_->limit_bodies(bytes); }

bool Server::wait_until_idle(std::chrono::milliseconds patience) { return listener_->wait_until_idle(patience); }

void Server::stop() { listener_->stop(); }

}  // namespace minke::http
