#include "http/client.h"

#include <cstdlib>
#include <exception>
#include <memory>

#include <curl/curl.h>

#include "base/certificates.h"
#include "http/sse.h"

namespace minke::http {
namespace {

constexpr long kConnectSeconds = 10;
constexpr size_t kMaxAnswerBytes = size_t{1} << 30;

struct Transfer {
  const Fetch& request;
  CURL* curl;
  Response response;
  EventReader events;
  size_t received = 0;
  std::exception_ptr failure;

  void read_head() {
    long status = 0;
    const char* type = nullptr;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
    response.status = static_cast<int>(status);
    response.content_type = type ? type : "";
  }

  void take(std::string_view bytes) {
    if (received == 0) read_head();
    received += bytes.size();
    if (received > kMaxAnswerBytes) throw ConnectionError("the answer is larger than 1 GiB");
    if (request.on_event && response.content_type.starts_with(kEventStream)) {
      for (const std::string& event : events.read(bytes)) request.on_event(event);
    } else {
      response.body += bytes;
    }
  }
};

// An exception must not unwind through libcurl.
size_t on_bytes(char* bytes, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.take({bytes, size});
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const Fetch& request = static_cast<Transfer*>(context)->request;
  return request.cancelled && request.cancelled() ? 1 : 0;
}

// Setting this list replaces the one in the environment, so that one is carried over.
std::string hosts_without_proxy() {
  const char* listed = std::getenv("no_proxy");
  if (!listed) listed = std::getenv("NO_PROXY");
  const std::string hosts = listed ? listed : "";
  return hosts == "*" ? hosts : "localhost,127.0.0.0/8,::1,0.0.0.0," + hosts;
}

}  // namespace

Response fetch(const Fetch& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  const auto add_header = [&](const std::string& line) {
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  };
  for (const Header& header : request.headers) add_header(header.name + ": " + header.value);
  if (!request.json.empty()) {
    add_header("Content-Type: application/json");
    curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, request.json.c_str());
  }

  Transfer transfer{.request = request, .curl = curl.get()};
  curl_easy_setopt(curl.get(), CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  if (const std::string bundle = certificate_bundle(); !bundle.empty()) {
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, bundle.c_str());
  }
  curl_easy_setopt(curl.get(), CURLOPT_NOPROXY, hosts_without_proxy().c_str());
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROGRESS, 0L);

  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK && result != CURLE_ABORTED_BY_CALLBACK) throw ConnectionError(curl_easy_strerror(result));
  transfer.read_head();
  return std::move(transfer.response);
}

}  // namespace minke::http
