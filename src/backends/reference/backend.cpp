#include "backends/reference/backend.h"

#include "backends/reference/interpreter.h"

namespace minke {
namespace {

class ReferenceBackend final : public Backend {
 public:
  std::string describe() const override { return "reference, scalar, 1 thread"; }

  Footprint measure(const Program& program, const StepLimits& limits) const override {
    return reference::Interpreter::measure(program, limits);
  }

  std::unique_ptr<Executor> bind(const Program& program, const StepLimits& limits, const WeightSource& source,
                                 const LoadProgress& progress) const override {
    return std::make_unique<reference::Interpreter>(program, limits, source, progress);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace minke
