#pragma once

#include <string>
#include <string_view>

namespace minke::gguf {

// The Hugging Face name of a GGUF tensor, or its own if it has none. For experts, which GGUF stacks, kAnyExpert stands
// in place of the number.
std::string hugging_face_name(std::string_view name);

inline constexpr std::string_view kAnyExpert = ".experts.*.";

}  // namespace minke::gguf
