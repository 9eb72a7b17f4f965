#include "api/server.h"

#include <atomic>
#include <future>

#include <gmock/gmock.h>

#include "api/field.h"
#include "api/generations.h"
#include "api/routes.h"
#include "api/scripted_model.h"
#include "http/client.h"
#include "http/sse.h"

namespace minke::api {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kWhole = R"({"prompt": "x"})";
constexpr std::string_view kStreamed = R"({"prompt": "x", "stream": true})";

struct Reply {
  http::Response response;
  std::vector<std::string> events;
};

struct Served {
  explicit Served(std::string script) : model(std::move(script)) { server.serve(model.served()); }

  Reply post(std::string_view body, std::string_view path = "/v1/completions") const {
    Reply reply;
    reply.response = http::fetch({.url = server.url() + std::string(path),
                                  .json = std::string(body),
                                  .on_event = [&](std::string_view event) { reply.events.emplace_back(event); }});
    return reply;
  }

  std::future<Reply> post_until_pause(std::string_view body) {
    auto reply = std::async(std::launch::async, [this, body] { return post(body); });
    model.executor.wait_for_pause();
    return reply;
  }

  int get(std::string_view path) const { return post("", path).response.status; }

  ScriptedModel model;
  ApiServer server{{.port = 0}};
};

std::vector<std::string> texts(const Reply& reply) {
  std::vector<std::string> texts;
  for (const std::string& event : reply.events) {
    if (event != "[DONE]") texts.push_back(*Field::parse(event, "event")["choices"].item(0)["text"].string());
  }
  return texts;
}

TEST(ApiServer, IsUnavailableUntilItHasAModel) {
  ScriptedModel model("a");
  ApiServer server({.port = 0});
  for (const char* path : {"/health", "/health_generate", "/v1/models"}) {
    EXPECT_EQ(http::fetch({.url = server.url() + path}).status, 503);
  }
  server.serve(model.served());
  EXPECT_EQ(http::fetch({.url = server.url() + "/health_generate"}).status, 200);
}

TEST(ApiServer, StreamsACharacterWholeAndAStrayByteAsAReplacement) {
  EXPECT_THAT(texts(Served("🐋\x85\xF0").post(kStreamed)), ElementsAre("", "", "", "🐋", "\uFFFD", "", "\uFFFD"));
}

TEST(ApiServer, ReportsAFailureInTheShapeOfEachRoute) {
  const Served served({'a', ScriptedExecutor::kPoison});
  EXPECT_THAT(served.post(kWhole).response.body, AllOf(HasSubstr(R"("object":"error")"), HasSubstr(R"("code":500)")));
  EXPECT_THAT(served.post(kStreamed).events,
              ElementsAre(HasSubstr(R"("text":"a")"), HasSubstr(R"({"error":{"object":"error")"), "[DONE]"));
  EXPECT_EQ(served.post(R"({"text": "x"})", "/generate").response.status, 500);
  EXPECT_THAT(
      served.post(R"({"text": "x", "stream": true})", "/generate").events,
      ElementsAre(testing::_, AllOf(HasSubstr(R"("type":"abort")"), HasSubstr(R"("status_code":500)")), "[DONE]"));
  EXPECT_EQ(served.get("/health"), 200);
}

TEST(ApiServer, FailsTheDeepProbeIfTheModelCannotGenerate) {
  EXPECT_EQ(Served({ScriptedExecutor::kPoison}).get("/health_generate"), 503);
}

TEST(ApiServer, AnswersProbesAndAbortsDuringALongStep) {
  Served served({'a', ScriptedExecutor::kPause});
  auto reply = served.post_until_pause(R"({"prompt": "x", "rid": "mine"})");
  EXPECT_EQ(served.get("/health"), 200);
  EXPECT_EQ(served.get("/health_generate"), 200);
  served.post(R"({"rid": "mine"})", "/abort_request");
  EXPECT_THAT(reply.get().response.body, AllOf(HasSubstr(R"("text":"a")"), HasSubstr(R"("finish_reason":"abort")")));
}

TEST(ApiServer, DrainsWhatIsInFlightAndRefusesTheRest) {
  Served served({ScriptedExecutor::kPause, 'b'});
  auto reply = served.post_until_pause(kStreamed);
  EXPECT_FALSE(served.server.drain(1ms));
  EXPECT_EQ(served.get("/health"), 503);
  EXPECT_EQ(served.post(kWhole).response.status, 503);
  served.model.executor.resume();
  EXPECT_TRUE(served.server.drain(20s));
  served.server.stop();
  EXPECT_THAT(texts(reply.get()), ElementsAre("\2", "b", ""));
}

TEST(ApiServer, TellsClientsWhenItStops) {
  Served served({ScriptedExecutor::kPause});
  auto reply = served.post_until_pause(kStreamed);
  served.server.stop();
  EXPECT_THAT(reply.get().events, ElementsAre(HasSubstr("shutting down"), "[DONE]"));
}

// A client that reads nothing until it is told to.
class StalledClient : public http::Exchange {
 public:
  std::vector<std::string> catch_up() {
    stalled_ = false;
    wake_();
    ended_.get_future().wait();
    return http::EventReader().read(stream_);
  }

 private:
  const http::Request& request() const override { return request_; }
  std::string take_body() override { return ""; }
  void send(http::Response response) override { ADD_FAILURE() << response.body; }
  void begin_stream(std::string, std::string) override {}
  void write(std::string data) override { stream_ += data; }
  void end_stream() override { ended_.set_value(); }
  bool congested() const override { return stalled_; }
  bool gone() const override { return false; }
  void watch(std::function<void()> wake) override { wake_ = std::move(wake); }

  http::Request request_;
  std::string stream_;
  std::function<void()> wake_;
  std::promise<void> ended_;
  std::atomic<bool> stalled_ = true;
};

TEST(Generations, GathersTokensForAReaderThatLags) {
  ScriptedModel model("abcdef");
  Context context({});
  context.model = model.served();
  const auto workers = std::make_shared<Workers>(1);
  Generations generations(context, workers);
  const auto client = std::make_shared<StalledClient>();
  answer_completions({context, generations, workers, client, Field::parse(kStreamed, "the body")});

  // The engine finishes although nothing is read. It answers a flush only after delivering all that came before.
  for (bool flushed = false; !flushed;) {
    const auto answer = std::make_shared<std::promise<bool>>();
    model.engine.flush_cache([answer](bool done) { answer->set_value(done); });
    flushed = answer->get_future().get();
  }
  // A task that is posted twice over runs after the reply's, even if that one queued itself again.
  const auto settled = std::make_shared<std::promise<void>>();
  workers->post([=] { workers->post([=] { settled->set_value(); }); });
  settled->get_future().wait();

  EXPECT_THAT(texts({.events = client->catch_up()}), ElementsAre("abcdef"));
  workers->stop();
  EXPECT_TRUE(generations.empty());
}

}  // namespace
}  // namespace minke::api
