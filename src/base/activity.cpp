#include "base/activity.h"

#include <atomic>

namespace minke {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

std::atomic<const char*> stage = "starting";
std::atomic<const char*> op = nullptr;
std::atomic<size_t> op_index = 0;
std::atomic<uint64_t> finished_work = 0;
std::atomic<uint64_t> done = 0;
std::atomic<uint64_t> total = 0;

}  // namespace

Activity current_activity() { return {stage, op, op_index, finished_work, done, total}; }

void enter_stage(const char* name) {
  note_transfer(0, 0);
  stage = name;
}

void note_transfer(uint64_t done_bytes, uint64_t total_bytes) {
  done = done_bytes;
  total = total_bytes;
}

void note_progress() { finished_work.fetch_add(1, kRelaxed); }

RunningOp::RunningOp(const char* name, size_t index) {
  op_index.store(index, kRelaxed);
  op.store(name, kRelaxed);
}

RunningOp::~RunningOp() {
  op.store(nullptr, kRelaxed);
  note_progress();
}

}  // namespace minke
