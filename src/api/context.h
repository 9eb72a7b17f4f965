#pragma once

#include <cstdint>
#include <ctime>

#include "api/field.h"
#include "api/request_memory.h"
#include "api/seeds.h"
#include "api/served_model.h"
#include "options/settings.h"

namespace minke::api {

// What requests are read against and replies written from. It does not change once the model is served.
struct Context {
  // Throws an InputError if a flag holds defaults that no request could use.
  explicit Context(const Settings& given);

  // Throws an InputError if the server runs without one.
  const Tokenizer& tokenizer() const;

  Settings settings;
  Field preferred_sampling;
  Field template_variables;
  ServedModel model;
  int64_t started = std::time(nullptr);
  mutable SeedSource seeds;
  HeldBytes held_bytes = std::make_shared<HeldBytes::element_type>(0);
};

}  // namespace minke::api
