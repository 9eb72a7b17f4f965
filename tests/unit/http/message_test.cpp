#include "http/message.h"

#include <gmock/gmock.h>

#include "http/sse.h"

namespace minke::http {
namespace {

TEST(HttpMessage, FindsHeadersInAnyCaseAndParametersByWholeName) {
  const Request request{.query = "timeouts=1&flag&timeout=2%2E5", .headers = {{"content-TYPE", "a/b"}}};
  EXPECT_EQ(request.header("Content-Type"), "a/b");
  EXPECT_EQ(request.header("Content"), std::nullopt);
  EXPECT_EQ(request.parameter("timeout"), "2.5");
  EXPECT_EQ(request.parameter("time"), std::nullopt);
}

TEST(HttpMessage, DecodesOnlyWholePercentEscapes) {
  EXPECT_EQ(percent_decode("a%2Fb%2f"), "a/b/");
  EXPECT_EQ(percent_decode("%zz%-1%4"), "%zz%-1%4");
}

TEST(EventReader, GivesTheSameEventsWhereverTheStreamIsCut) {
  const std::string_view stream = "\n: comment\n\ndata: one\n\nevent: x\r\ndata:two\r\ndata: lines\r\n\r\ndata: cut";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    EventReader reader;
    std::vector<std::string> events = reader.read(stream.substr(0, cut));
    for (const std::string& event : reader.read(stream.substr(cut))) events.push_back(event);
    EXPECT_THAT(events, testing::ElementsAre("one", "two\nlines")) << cut;
  }
}

}  // namespace
}  // namespace minke::http
