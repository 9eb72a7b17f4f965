#include "checkpoint/hub/connection.h"

#include <algorithm>
#include <array>

#include <curl/curl.h>

#include "base/error.h"
#include "base/file.h"
#include "base/split.h"
#include "base/version.h"

namespace minke::hub {
namespace {

std::string read_token(const Settings& settings) {
  std::error_code error;
  const bool from_file = settings.token.empty() && std::filesystem::exists(settings.token_file, error);
  const std::string text = from_file ? read_text_file(settings.token_file) : settings.token;
  const auto words = split_any(text, " \t\r\n");
  if (words.empty()) return "";
  if (words.size() > 1 || !std::ranges::all_of(words[0], [](unsigned char letter) { return std::isgraph(letter); })) {
    throw InputError("The token in {} holds characters that no token has.",
                     from_file ? settings.token_file.string() : "HF_TOKEN");
  }
  return std::string(words[0]);
}

std::string without_password(std::string url) {
  const size_t host = url.find("//") + 2;
  if (const size_t at = url.rfind('@'); at != std::string::npos) url.erase(host, at + 1 - host);
  return url;
}

size_t keep_header(char* data, size_t, size_t size, void* reply) {
  const auto words = split_any({data, size}, ": \t\r\n");
  if (words.size() == 2) static_cast<Reply*>(reply)->headers[lower_case(words[0])] = words[1];
  return size;
}

size_t pass_body(char* data, size_t, size_t size, void* sink) {
  return (*static_cast<const BodySink*>(sink))({data, size}) ? size : CURL_WRITEFUNC_ERROR;
}

bool is_passing_trouble(CURLcode code) {
  constexpr std::array kCodes{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                              CURLE_PARTIAL_FILE,         CURLE_GOT_NOTHING,     CURLE_SEND_ERROR,
                              CURLE_RECV_ERROR,           CURLE_HTTP2,           CURLE_HTTP2_STREAM,
                              CURLE_SSL_CONNECT_ERROR};
  return std::ranges::find(kCodes, code) != kCodes.end();
}

}  // namespace

std::string Reply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Connection::Connection(const Settings& settings)
    : settings_(settings),
      name_(without_password(settings.endpoint)),
      token_(read_token(settings)),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::runtime_error("libcurl cannot start.");
}

Reply Connection::head(const std::string& path, bool follow_redirects) {
  prepare(path);
  curl_easy_setopt(curl_.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_FOLLOWLOCATION, follow_redirects ? 1L : 0L);
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, settings_.stall_seconds);
  return perform();
}

Reply Connection::get(const std::string& path, uint64_t offset, const BodySink& sink) {
  prepare(path);
  curl_easy_setopt(curl_.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(offset));
  curl_easy_setopt(curl_.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  curl_easy_setopt(curl_.get(), CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, pass_body);
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &sink);
  return perform();
}

void Connection::prepare(const std::string& path) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.endpoint + path).c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("minke/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, settings_.endpoint.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings_.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  if (!settings_.ca_bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_bundle.c_str());
  if (!settings_.plain_http_proxy.empty()) curl_easy_setopt(curl, CURLOPT_PROXY, settings_.plain_http_proxy.c_str());
}

Reply Connection::perform() {
  // libcurl drops this header when a redirect changes the scheme, the host or the port.
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      has_token() ? curl_slist_append(nullptr, ("Authorization: Bearer " + token_).c_str()) : nullptr,
      curl_slist_free_all);
  Reply reply;
  curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl_.get(), CURLOPT_HEADERFUNCTION, keep_header);
  curl_easy_setopt(curl_.get(), CURLOPT_HEADERDATA, &reply);
  const CURLcode code = curl_easy_perform(curl_.get());
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &reply.status);

  if (code == CURLE_HTTP_RETURNED_ERROR) {
    reply.failure = fmt::format("HTTP status {}", reply.status);
    reply.worth_retrying = reply.status >= 500 || reply.status == 429 || reply.status == 408;
  } else if (code != CURLE_OK) {
    reply.failure = curl_easy_strerror(code);
    reply.range_refused = code == CURLE_RANGE_ERROR;
    reply.worth_retrying = reply.range_refused || is_passing_trouble(code);
  }
  return reply;
}

std::string escape_url(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(byte) != 0 || std::string_view("-._~").contains(letter) || kept.contains(letter);
    escaped += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace minke::hub
