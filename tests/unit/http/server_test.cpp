#include "http/server.h"

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "http/client.h"
#include "http/sse.h"

namespace minke::http {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr auto kPatience = 20s;

class RawClient {
 public:
  explicit RawClient(int port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = kPatience.count()};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }

  void send(std::string_view bytes) {
    EXPECT_EQ(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  std::string read_through(std::string_view end) {
    std::string text;
    for (char byte = 0; !text.ends_with(end) && recv(socket_.get(), &byte, 1, 0) == 1;) text += byte;
    return text;
  }

  std::string read_to_close() {
    std::string text;
    char bytes[4096];
    ssize_t size = 0;
    while ((size = recv(socket_.get(), bytes, sizeof bytes, 0)) > 0) text.append(bytes, size);
    EXPECT_EQ(size, 0) << "the server did not close the connection";
    return text;
  }

 private:
  Descriptor socket_;
};

// Echoes bodies in angle brackets, refuses /private, and leaves /hold to the test.
class HttpServer : public testing::Test, public Handler {
 protected:
  void start(const ServerLimits& limits = {}) { server.emplace("127.0.0.1", 0, limits).start(*this); }
  void TearDown() override { server.reset(); }

  RawClient client(std::string_view bytes) {
    RawClient client(server->port());
    client.send(bytes);
    return client;
  }

  std::string url(std::string_view path) { return fmt::format("http://127.0.0.1:{}{}", server->port(), path); }

  std::shared_ptr<Exchange> held() {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, kPatience, [&] { return held_ != nullptr; })) throw std::runtime_error("no request");
    return std::move(held_);
  }

  static bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
    return condition();
  }

  // Writes until the kernel's buffers are full too, and returns the bytes written.
  static size_t congest(Exchange& exchange) {
    const std::string block(size_t{16} << 20, 'x');
    exchange.begin_stream("text/plain", "");
    exchange.write(block);
    return block.size();
  }

  std::optional<Server> server;

 private:
  std::optional<Response> screen(const Request& head) override {
    return head.path == "/private" ? std::optional(Response{.status = 401}) : std::nullopt;
  }

  void handle(std::shared_ptr<Exchange> exchange) override {
    if (exchange->request().path != "/hold") return exchange->send({.body = "<" + exchange->request().body + ">"});
    const std::lock_guard lock(mutex_);
    held_ = std::move(exchange);
    arrived_.notify_all();
  }

  Response error(int status, std::string_view message) override {
    return {.status = status, .body = std::string(message)};
  }

  Headers common_headers(const Request&) override { return {{"X-Common", "yes"}}; }

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::shared_ptr<Exchange> held_;
};

constexpr std::string_view kHold = "GET /hold HTTP/1.1\r\n\r\n";

std::string post(std::string_view body, std::string_view path = "/") {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

TEST_F(HttpServer, AnswersPipelinedRequestsInOrderOnOneConnection) {
  start();
  RawClient raw = client(post("one") + "\r\n" + post("two"));
  EXPECT_THAT(raw.read_through(">"), AllOf(StartsWith("HTTP/1.1 200 OK"), HasSubstr("X-Common"), EndsWith("<one>")));
  EXPECT_THAT(raw.read_through(">"), EndsWith("<two>"));
  raw.send(post("three"));
  EXPECT_THAT(raw.read_through(">"), EndsWith("<three>"));
}

TEST_F(HttpServer, ReadsAChunkedBodyThatArrivesByteByByte) {
  start();
  RawClient raw(server->port());
  for (const char byte : std::string_view("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                                          "2\r\nab\r\n3;x=y\r\ncde\r\n0\r\n\r\n")) {
    raw.send({&byte, 1});
    std::this_thread::sleep_for(200us);
  }
  EXPECT_THAT(raw.read_through(">"), EndsWith("<abcde>"));
}

TEST_F(HttpServer, InvitesTheBodyOnlyIfTheHeadPasses) {
  start();
  constexpr std::string_view kRest = " HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
  RawClient raw = client(fmt::format("POST /{}", kRest));
  EXPECT_EQ(raw.read_through("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  raw.send("hi");
  EXPECT_THAT(raw.read_through(">"), EndsWith("<hi>"));
  EXPECT_THAT(client(fmt::format("POST /private{}", kRest)).read_to_close(), StartsWith("HTTP/1.1 401"));
}

TEST_F(HttpServer, StreamsToAnOldClientWithoutChunks) {
  start();
  RawClient raw = client("GET /hold HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  const auto exchange = held();
  exchange->begin_stream("text/plain", "");
  exchange->write("ab");
  exchange->write("c");
  exchange->end_stream();
  EXPECT_THAT(raw.read_to_close(), AllOf(EndsWith("\r\n\r\nabc"), Not(HasSubstr("chunked"))));
}

TEST_F(HttpServer, SendsNoBodyForHead) {
  start();
  EXPECT_THAT(client("HEAD / HTTP/1.1\r\nConnection: close\r\n\r\n").read_to_close(),
              AllOf(HasSubstr("Content-Length: 2"), EndsWith("\r\n\r\n")));
}

TEST_F(HttpServer, RefusesWhatIsMalformedOrTooLarge) {
  start({.header_bytes = 256, .body_bytes = 16});
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n";
  const std::pair<std::string, int> cases[] = {
      {"nonsense\r\n\r\n", 400},
      {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400},
      {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400},
      {chunked + "Content-Length: 3\r\n\r\n", 400},
      {chunked + "\r\nzz\r\n", 400},
      {post(std::string(100'000, 'x')), 413},
      {chunked + "\r\n11\r\n" + std::string(17, 'x') + "\r\n0\r\n\r\n", 413},
      {"GET / HTTP/1.1\r\nX: " + std::string(300, 'x'), 431},
      {chunked + "\r\n1;" + std::string(300, 'x'), 431},
  };
  for (const auto& [request, status] : cases) {
    EXPECT_THAT(client(request).read_to_close(), StartsWith(fmt::format("HTTP/1.1 {}", status))) << request;
  }
  EXPECT_THAT(client(post(std::string(16, 'x'))).read_through(">"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServer, BoundsTheBodiesThatItHolds) {
  start({.all_bodies_bytes = 10});
  RawClient first = client(post("12345678", "/hold"));
  auto exchange = held();
  EXPECT_THAT(client(post("12345678")).read_to_close(), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(client(post("")).read_through(">"), StartsWith("HTTP/1.1 200"));
  exchange.reset();
  EXPECT_EQ(first.read_to_close(), "");
  EXPECT_THAT(client(post("12345678")).read_through(">"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServer, BoundsItsConnections) {
  start({.connections = 1});
  RawClient first = client(kHold);
  const auto exchange = held();
  EXPECT_THAT(client(post("")).read_to_close(), StartsWith("HTTP/1.1 503"));
  exchange->send({.body = ">"});
  EXPECT_THAT(first.read_through(">"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServer, ClosesIdleAndUnfinishedConnections) {
  start({.idle = 500ms, .read = 50ms});
  RawClient idle(server->port());
  EXPECT_THAT(client("POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab").read_to_close(), StartsWith("HTTP/1.1 408"));
  EXPECT_EQ(idle.read_to_close(), "");
}

TEST_F(HttpServer, SeesAClientLeaveBeforeAnythingIsWritten) {
  start();
  std::optional<RawClient> raw = client(kHold);
  const auto exchange = held();
  const auto woken = std::make_shared<std::atomic<bool>>();
  exchange->watch([woken] { *woken = true; });
  EXPECT_FALSE(server->wait_until_idle(1ms));
  raw.reset();
  EXPECT_TRUE(eventually([&] { return woken->load(); }));
  EXPECT_TRUE(exchange->gone());
  EXPECT_TRUE(server->wait_until_idle(kPatience));
}

TEST_F(HttpServer, FillsASilentStreamWithHeartbeats) {
  start({.heartbeat = 10ms});
  RawClient raw = client(kHold);
  const auto exchange = held();
  exchange->begin_stream("text/plain", "*");
  EXPECT_THAT(raw.read_through("*"), EndsWith("\r\n\r\n1\r\n*"));
  EXPECT_EQ(raw.read_through("*"), "\r\n1\r\n*");
}

TEST_F(HttpServer, WakesTheWriterWhenASlowReaderCatchesUp) {
  start();
  RawClient raw = client("GET /hold HTTP/1.0\r\n\r\n");
  const auto exchange = held();
  exchange->watch([weak = std::weak_ptr(exchange)] { weak.lock()->end_stream(); });
  const size_t size = congest(*exchange);
  EXPECT_THAT(client(post("other")).read_through(">"), EndsWith("<other>"));
  EXPECT_TRUE(exchange->congested());
  raw.read_through("\r\n\r\n");
  EXPECT_EQ(raw.read_to_close().size(), size);
  EXPECT_FALSE(exchange->congested());
}

TEST_F(HttpServer, DropsAReaderThatStalls) {
  start({.write = 50ms, .heartbeat = 10ms});
  const RawClient raw = client(kHold);
  const auto exchange = held();
  congest(*exchange);
  EXPECT_TRUE(eventually([&] { return exchange->gone(); }));
}

TEST_F(HttpServer, AnExchangeMayOutliveTheServer) {
  start();
  RawClient raw = client(kHold);
  const auto exchange = held();
  server.reset();
  EXPECT_TRUE(exchange->gone());
  exchange->send({});
  EXPECT_EQ(raw.read_to_close(), "");
}

TEST_F(HttpServer, NamesATakenPort) {
  start();
  EXPECT_THAT([&] { Server("127.0.0.1", server->port()); },
              testing::ThrowsMessage<InputError>(HasSubstr(std::to_string(server->port()))));
}

TEST_F(HttpServer, TheClientPostsAndReadsEvents) {
  start();
  EXPECT_EQ(fetch({.url = url("/"), .json = "{}"}).body, "<{}>");
  EXPECT_EQ(fetch({.url = url("/private")}).status, 401);

  std::vector<std::string> events;
  auto answer = std::async(std::launch::async, [&] {
    return fetch({.url = url("/hold"), .on_event = [&](std::string_view data) { events.emplace_back(data); }});
  });
  const auto exchange = held();
  exchange->begin_stream(std::string(kEventStream), "");
  exchange->write(event("a") + std::string(kEventHeartbeat) + event("b"));
  exchange->end_stream();
  EXPECT_EQ(answer.get().status, 200);
  EXPECT_THAT(events, testing::ElementsAre("a", "b"));
}

TEST_F(HttpServer, TheClientReportsAStreamThatBreaksOff) {
  start();
  auto answer = std::async(std::launch::async, [&] { return fetch({.url = url("/hold")}); });
  held()->begin_stream("text/plain", "");
  EXPECT_THROW(answer.get(), ConnectionError);
}

}  // namespace
}  // namespace minke::http
