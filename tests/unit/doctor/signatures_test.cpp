#include "doctor/log/signatures.h"

#include <set>

#include <gmock/gmock.h>

#include "doctor/examine.h"

namespace minke::doctor {
namespace {

struct Case {
  std::string_view id;
  std::string log;
};

// clang-format off
const std::vector<Case> kFailures{
  {"stated-error", "error: tiny needs 3.0 GiB of RAM and this host has 1.0 GiB available.\n  fix: use less."},
  {"stated-error", "[2026-03-01 10:00:00] error: a reply could not be written: bad state"},
  {"minke-signal", "error: minke got fatal signal 11 (SIGSEGV) while serving, in op 4 (linear).\nSegmentation fault"},
  {"minke-stuck", "error: The engine has finished no op for 300 s while serving: it is stuck in op 4 (linear)."},
  {"minke-storage", "error: Nothing has moved for 300 s while loading weights: storage or memory does not answer."},

  {"hccl-buffer", "RuntimeError: call aclnnDispatchNormalA2 failed, detail: no workspace"},
  {"ibgda", "transport.cpp:1: init failed for transport: IBGDA\nmusa: an illegal memory access\nSegmentation fault"},
  {"rdma-registration", "E0301 rdma.cpp:9] Failed to register memory 0x1000: Bad address"},
  {"rdma-device", "ValueError: Invalid IB devices specified: ['mlx5_9']"},
  {"socket-interface", "host:1:1 [0] MCCL WARN Bootstrap: no socket interface found\nRuntimeError: gave up"},
  {"socket-interface",
   "RuntimeError: NCCL error: unhandled system error\nLast error:\nBootstrap : no socket interface found"},
  {"same-host-name", "mtshmem failed to open shared memory slab\nRuntimeError: dispatch failed"},
  {"shared-memory", "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 4)"},
  {"kv-transfer", "[10:00:00 TP0] request 7: remote mooncake session 10.0.0.2:1 is not alive"},
  {"kv-transfer", "[10:00:00 TP0] Failed to get kvcache from prefill instance"},
  {"mooncake-tcp", "E0301 tcp_transport.cpp:1] write failed: Bad address\nFailed to send kv chunk"},
  {"router-timeout", "Waiting for 2 workers to become healthy\nTimeout 600s waiting for workers [a] to become healthy"},
  {"rendezvous-timeout", "DistStoreError: Timed out waiting for clients. 8/16 clients joined."},
  {"load-barrier", "ValueError: TP rank 3 could finish the model loading, but others did not"},
  {"collective-timeout", "[rank2]: Watchdog caught collective operation timeout: ALLREDUCE"},
  {"deepep-timeout", "RuntimeError: DeepEP error: timeout"},
  {"nccl", "RuntimeError: NCCL error: unhandled system error"},

  {"device-memory", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1 GiB\nKilled"},
  {"no-room-for-kv", "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."},
  {"kv-allocation", "RuntimeError: Prefill out of memory. Try to lower your batch size."},
  {"kv-leak", "ValueError: token_to_kv_pool_allocator memory leak detected!"},
  {"unbalanced-memory", "ValueError: The memory capacity is unbalanced."},
  {"musa-memory-access", "musa failed with an illegal memory access\nFatal Python error: Segmentation fault"},
  {"memory-access", "RuntimeError: CUDA error: an illegal memory access was encountered\nAborted (core dumped)"},
  {"unsupported-gpu", "RuntimeError: no kernel image is available for this device"},
  {"no-fp8", "ValueError: type fp8e4nv not supported here"},
  {"ascend-operator", "RuntimeError: NPU function error: call aclnnAdd failed\nEZ9999: Inner Error!"},
  {"hccl-buffer", "EZ9999: Inner Error!\nHCCL_BUFFSIZE is too SMALL"},
  {"driver", "RuntimeError: CUDA driver version is insufficient for this runtime"},
  {"no-device", "RuntimeError: CUDA error: invalid device ordinal"},
  {"peer-access", "Exception: Capture cuda graph failed: peer access is not supported between two devices"},
  {"autotune", "RuntimeError: dense GEMV autotune profiler returned no GPU kernel time"},
  {"watchdog", "[10:00:00 TP0] Watchdog timeout (300)\nKilled"},
  {"detokenizer", "Health check failed. Server couldn't get a response from detokenizer for last 20 seconds."},
  {"capture", "RuntimeError: operation not permitted when stream is capturing"},

  {"triton-cache",
   "BackendCompilerFailed:\nTypeError: AttrsDescriptor.__init__() got an unexpected keyword argument 'x'"},
  {"mtp-layer", "KeyError: 'model.layers.61.self_attn.q_a_proj.weight'"},
  {"mtp-layer", "File \"models/deepseek_nextn.py\", line 1, in __init__\nKeyError: 'model.layers.78.eh_proj.weight'"},
  {"weight-names", "File \"models/a.py\", line 1, in load_weights\nparam = params_dict[name]\nKeyError: 'a.weight'"},
  {"video-decoder", "ModuleNotFoundError: No module named 'decord'"},
  {"binary-mismatch", "ImportError: ops.so: undefined symbol: _Z1f"},
  {"missing-library", "ImportError: libnuma.so.1: cannot open shared object file"},
  {"missing-module", "ModuleNotFoundError: No module named 'whale'"},
  {"kernel-build", "RuntimeError: Ninja build failed."},
  {"kernel-compiler", "File \"triton/compiler/compiler.py\", line 1, in compile\nIndexError: absent"},
  {"unknown-model", "ValueError: it has type `orca` but Transformers does not recognize this architecture."},
  {"remote-code", "ValueError: set the option `trust_remote_code=True` to go on."},
  {"damaged-weights", "SafetensorError: Error while deserializing header: HeaderTooLarge"},
  {"model-not-found", "OSError: Repo id must be in the form 'a/b': '/models/a/b'."},
  {"indivisible", "ValueError: output_size = 192 is not divisible by block_n = 128."},
  {"bad-flag", "launch_server.py: error: unrecognized arguments: --whale"},
  {"port-taken", "ERROR: [Errno 98] address already in use"},
  {"disk-full", "OSError: [Errno 28] No space left on device"},
  {"warm-up", "Initialization failed. warmup error: Traceback (most recent call last):\nAssertionError: 502"},

  {"triton-segfault", "Fatal Python error: Segmentation fault\n\nFile \"triton/compiler/code_generator.py\", line 1"},
  {"triton-segfault", "File \"triton/compiler/code_generator.py\", line 1\nSegmentation fault (core dumped)"},
  {"cpu-experts-segfault", "TP Load from loader\n!!! Segfault encountered !!!"},
  {"segfault", "Fatal Python error: Segmentation fault"},
  {"illegal-instruction", "Illegal instruction (core dumped)"},
  {"bus-error", "Fatal Python error: Bus error"},
  {"abort", "terminate called after throwing an instance of 'int'"},
  {"killed", "Rank 0 scheduler is dead.\n[10:00:00] Exit code: -9\nEOFError"},
  {"unknown-error", "[10:00:00 TP1] Scheduler hit an exception:\nZeroDivisionError: oops\nAborted (core dumped)"},
};

// These show only where no failure does.
const std::vector<Case> kHints{
  {"dead-rank", "Rank 3 scheduler is dead."},
  {"peer-gone", "RuntimeError: Connection closed by peer"},
  {"no-infiniband", "host:1:1 [0] MCCL INFO NET/IB : No Device found."},
  {"kv-pool-full", "KV cache pool is full. Retract requests."},
  {"no-room-for-graphs", "Memory pool end. avail mem=0.39 GB"},
  {"slow-load", "Load weight end. elapsed=945.2 s, avail mem=7.1 GB, mem usage=3.0 GB."},
  {"slow-load", "[2026-03-01 23:55:00] Load weight begin.\n[2026-03-02 00:10:45] Load weight end. mem usage=3.0 GB."},
  {"slow-load", "Loading safetensors checkpoint shards: 100% | 1/1 [15:45<00:00, 945.1s/it]\nLoad weight end."},
  {"slow-load", "[2026-03-01 10:00:00] warning: The system is swapping: 2.0 GiB of this process is on disk."},
  {"stalled-joining", "Init torch distributed begin."},
  {"stalled-loading", "Load weight begin. avail mem=70 GB"},
  {"stalled-capturing", "Capture npu graph begin. avail mem=9 GB\nCapturing batches (bs=8):   0%| | 0/2"},
  {"router-waiting", "INFO router: Waiting for 2 workers to become healthy (timeout: 600s)"},
};
// clang-format on

TEST(Signatures, EachIsFoundAlone) {
  for (const auto* cases : {&kFailures, &kHints}) {
    for (const auto& [id, log] : *cases) {
      const Diagnosis diagnosis = examine(log);
      ASSERT_FALSE(diagnosis.failures.empty()) << log;
      const Failure& failure = diagnosis.failures.front();
      EXPECT_EQ(failure.id, id) << log;
      EXPECT_THAT(log, testing::HasSubstr(failure.evidence.front().text));
      EXPECT_FALSE(failure.title.empty() || failure.cause.empty() || failure.fix.empty()) << id;
    }
  }
}

TEST(Signatures, EachFailureIsFoundBetweenAStartAndNoise) {
  for (const auto& [id, log] : kFailures) {
    EXPECT_EQ(first_id(std::string(kHealthyStart) + log + "\n" + std::string(kNoise)), id) << log;
  }
}

TEST(Signatures, EachHasACase) {
  std::set<std::string_view> untested;
  for (const Signature& signature : signatures()) untested.insert(signature.id);
  for (const Stage& stage : stages()) untested.insert(stage.stall.id);
  for (const auto* cases : {&kFailures, &kHints}) {
    for (const Case& one : *cases) untested.erase(one.id);
  }
  EXPECT_THAT(untested, testing::ElementsAre(""));
}

}  // namespace
}  // namespace minke::doctor
