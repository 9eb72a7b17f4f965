#pragma once

#include <cstddef>
#include <cstdint>

namespace minke::api {

// What one request may ask for. docs/api.md lists these.
inline constexpr int kMaxSamples = 128;  // `n`
inline constexpr size_t kMaxChoices = 1024;
inline constexpr int kMaxTopLogprobs = 1024;
inline constexpr size_t kMaxNameBytes = 1024;                   // request ids, model names and cache salts
inline constexpr int64_t kMaxInputValues = int64_t{1} << 24;    // token ids and biases, over all choices
inline constexpr int64_t kMaxLogprobValues = int64_t{1} << 23;  // over all choices and positions
inline constexpr size_t kMaxConvertedTokens = size_t{1} << 20;  // by /tokenize and /detokenize
inline constexpr size_t kMaxJsonValues = size_t{1} << 21;
inline constexpr size_t kMaxJsonMembers = size_t{1} << 18;  // of all objects together
inline constexpr size_t kMaxFields = 1024;  // at the top level, where a batch searches once for each prompt

}  // namespace minke::api
