#include "api/context.h"

#include "api/sampling.h"
#include "base/error.h"

namespace minke::api {

Context::Context(const Settings& given)
    : settings(given),
      preferred_sampling(Field::parse(given.preferred_sampling_params, "--preferred-sampling-params")),
      template_variables(Field::parse(given.default_chat_template_kwargs, "--default-chat-template-kwargs")),
      seeds(given) {
  try {
    read_native_sampling(preferred_sampling, std::numeric_limits<int>::max(), {});
  } catch (const InputError& error) {
    throw InputError("In --preferred-sampling-params, {}", error.what());
  }
}

const Tokenizer& Context::tokenizer() const {
  if (!model.tokenizer) throw InputError("This server runs with --skip-tokenizer-init, so it takes and gives no text.");
  return *model.tokenizer;
}

}  // namespace minke::api
