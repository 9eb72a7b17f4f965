#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "api/context.h"

namespace minke::api {

// Whether `prompt` is a list of strings or of id lists, and not one string or one list of ids.
bool is_batch(const Field& prompt);

// The prompts of a batch, or the only one.
std::vector<Field> split_batch(const Field& prompt);

// A field that a batch may give once, or as a list with a value for each of its prompts.
Field value_for_prompt(const Field& field, const Field& prompt, size_t index);

// Past this many tokens a text is refused without being encoded to its end.
size_t encoding_limit(const Context& context);

// Text is encoded; ids are left as they were sent.
std::vector<TokenId> read_prompt(const Context& context, const Field& prompt);

// Renders and encodes a request's `messages`, with its `tools` and template variables.
std::vector<TokenId> read_chat_prompt(const Context& context, const Field& body, size_t max_tokens);

// The id of a whole request: its `rid` if that is one string.
std::string read_request_id(const Field& body);

// The id of one of its prompts.
std::string read_prompt_id(const Field& body, const Field& prompt, size_t index, const std::string& request_id);

// `cache_salt` and `extra_key` as one string.
std::string read_cache_salt(const Field& body, const Field& prompt, size_t index);

// Refuses the fields that every dialect shares and minke does not implement.
void refuse_missing_features(const Field& body);

}  // namespace minke::api
