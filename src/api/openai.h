#pragma once

#include <string>

#include "api/reply_format.h"

namespace minke::api {

// Refuses what both OpenAI routes know of and minke does not implement, and reads the sampling fields over `defaults`.
Sampling read_openai_request(const Context& context, const Field& body, const Sampling& defaults);

bool asks_for_token_ids(const Context& context, const Field& body);

// What chat and text completions share: the envelope, usage, and the end of a stream.
class OpenAiFormat : public ReplyFormat {
 public:
  JsonText whole(std::span<const Choice> choices) final;
  http::Response error(int status, std::string_view message) final;
  std::string events(const Choice& choice) final;
  std::string closing_events(std::span<const Choice> choices) final;

 protected:
  OpenAiFormat(const Context& context, const Field& body, const GenerationRequest& request, std::string_view object);

  // An entry of `choices`, for a whole reply or as the chunks of a stream.
  virtual JsonText whole_choice(const Choice& choice) = 0;
  virtual std::vector<JsonText> chunk_choices(const Choice& choice) = 0;

  // Adds `finish_reason` and `matched_stop`, which are null unless the entry is final and the choice has ended.
  static void add_ending(JsonText& entry, const Choice& choice, bool is_final);
  void add_token_ids(JsonText& entry, const Choice& choice) const;
  bool wants_token_ids() const { return token_ids_; }
  std::string token_text(TokenId token) const { return tokenizer().decode({&token, 1}, false); }
  const Tokenizer& tokenizer() const { return context_.tokenizer(); }

 private:
  JsonText envelope(const JsonText& choices, const JsonText& usage) const;
  JsonText usage(std::span<const Choice> choices) const;

  const Context& context_;
  JsonText head_;
  bool cache_report_;
  bool final_usage_;
  bool continuous_usage_;
  bool token_ids_;
};

}  // namespace minke::api
