#include "base/json.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace minke {
namespace {

// The library's own builder searches an ordered object for every key that it adds, which is quadratic.
class TreeBuilder final : public Json::json_sax_t {
 public:
  explicit TreeBuilder(std::string_view what) : what_(what), open_(1) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_array() override { return add(std::move(close().values)); }

  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() override {
    Container members = close();
    Json::object_t object;
    object.reserve(members.keys.size());
    std::unordered_map<std::string_view, size_t> places;
    for (size_t i = 0; i < members.keys.size(); ++i) {
      const auto [place, fresh] = places.try_emplace(members.keys[i], object.size());
      if (fresh) object.emplace_back(members.keys[i], nullptr);
      object.data()[place->second].second = std::move(members.values[i]);
    }
    return add(std::move(object));
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // Drop the library's error code, and its quote of the input, which may be long or private.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    throw InputError("{} is not valid JSON: {:.200}.", what_, cause.substr(0, cause.find("; last read")));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kMaxJsonDepth) throw InputError("{} nests deeper than {} levels.", what_, kMaxJsonDepth);
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    return closed;
  }

  std::string_view what_;
  std::vector<Container> open_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  TreeBuilder builder(what);
  Json::sax_parse(text, &builder);
  return builder.take();
}

Json read_json(const std::filesystem::path& path) { return parse_json(read_file(path), path.string()); }

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace minke
