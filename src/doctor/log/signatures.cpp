#include "doctor/log/signatures.h"

#include <array>
#include <limits>

namespace minke::doctor {
namespace {

constexpr std::string_view kSegfaultTitle = "Segmentation fault (signal 11)";
constexpr std::string_view kSegfault =
    "segmentation fault | segfault encountered | segfault at | sigsegv | caught signal 11 | exit code: -11 | "
    "exit code -11 | terminated with -11";

// clang-format off
std::vector<Signature> leading_signatures() {
  using enum Role;
  return {
    // Settings, prompts, optional imports and the source lines of a traceback.
    {.role = Harmless,
     .lines = "server_args=ServerArgs( | receive: obj= | finish: obj= | ignore import error | ^raise  |     raise "},
    {.id = "stated-error", .lines = "error: ", .condition = states_an_error, .before = "^fix:  |   fix: ",
     .within = 1, .title = "minke said why it stopped"},
    {.id = "minke-signal", .role = Signal, .lines = "minke got fatal signal", .title = "minke crashed",
     .cause = "Not established: a fault in minke or in the hardware. The line names the stage and the op.",
     .fix = "report it with the backtrace below this line. Another --cpu-isa may avoid it."},
    {.id = "minke-stuck", .lines = "error: the engine has finished no op", .title = "minke's engine was stuck",
     .fix = "check with `minke doctor` whether the host is swapping or short of CPU, and report it if not. If one op "
            "may take that long, raise --watchdog-timeout."},
    {.id = "minke-storage", .lines = "error: nothing has moved for", .title = "minke's start was stuck",
     .fix = "check the mount that holds the model, and measure it with `minke doctor --model FOLDER`."},
  };
}

std::vector<Signature> signal_signatures() {
  using enum Role;
  constexpr std::string_view kCpuExperts = "tp load from loader | kt_kernel | kt_ep_wrapper | cpuinfer[ | amx_moe_tp";
  return {
    {.id = "triton-segfault", .role = Signal, .lines = kSegfault, .after = "code_generator", .before = "code_generator",
     .within = 4 * kNearby, .title = "Segmentation fault (signal 11) in the Triton compiler",
     .cause = "Triton crashed while compiling a kernel, as it does when the versions of Triton, FlashInfer and SGLang "
              "disagree or its cache is stale.",
     .fix = "delete ~/.triton/cache, and install SGLang in a fresh environment so that it brings the versions that it "
            "pins. To start meanwhile, add --attention-backend triton --disable-cuda-graph --mem-fraction-static 0.80 "
            "--max-running-requests 8 --cuda-graph-max-bs 4."},
    {.id = "cpu-experts-segfault", .role = Signal, .lines = kSegfault,
     .after = kCpuExperts, .before = kCpuExperts,
     .within = std::numeric_limits<uint64_t>::max(), .title = kSegfaultTitle,
     .cause = "Not established: native code touched memory that it does not own, and this line does not say which. "
              "KTransformers' CPU experts are loaded; they run on rank 0 alone, first in the warm-up before capture.",
     .fix = "no cure is known. Run `ulimit -c unlimited` and open the core in gdb for the top frames. Worth ruling "
            "out: kt-kernel and SGLang built from different dates, a --kt-method or --kt-threadpool-count other than "
            "the weights were converted for, and NUMA nodes without CPUs, which `minke doctor` lists."},
    {.id = "segfault", .role = Signal, .lines = kSegfault, .title = kSegfaultTitle,
     .cause = "Not established: native code touched memory that it does not own, and this line does not say which.",
     .fix = "look at the top frames near this line, or run `ulimit -c unlimited` and open the core in gdb. Report it "
            "to the library that they name, after checking that its version is the one that the server pins."},
    {.id = "illegal-instruction", .role = Signal,
     .lines = "fatal python error: illegal instruction | illegal instruction (core dumped) | illegal instruction$ | "
              "exit code: -4$",
     .title = "Illegal instruction (signal 4)",
     .cause = "A library was built for instructions that this CPU lacks, such as AVX-512 or AMX.",
     .fix = "build it on this machine, or choose a method that the CPU has; `minke doctor` lists its instruction "
            "sets."},
    {.id = "bus-error", .role = Signal, .lines = "bus error | sigbus | exit code: -7$", .title = "Bus error (signal 7)",
     .cause = "A mapped file could not supply a page: usually /dev/shm is full, or a weight file shrank.",
     .fix = "start the container with --shm-size 32g or --ipc=host, and do not replace weights while they are in use."},
    {.id = "abort", .role = Fatal,
     .lines = "fatal python error: aborted | aborted (core dumped) | terminate called | exit code: -6$",
     .title = "Aborted (signal 6)",
     .cause = "Native code gave up after a failed check or an exception that nothing caught.",
     .fix = "read the what() line or the assertion next to this one."},
  };
}

std::vector<Signature> trailing_signatures() {
  using enum Role;
  constexpr std::string_view kPeerTitle = "Only the after-effects of a failure";
  constexpr std::string_view kPeerCause = "Another process had already died or hung, and its own error is not here.";
  constexpr std::string_view kPeerFix =
      "give doctor the whole logs of every host, stdout and stderr. If none has an error, look for the OOM killer in "
      "`dmesg -T`.";
  constexpr std::string_view kSlowTitle = "The weights loaded very slowly";
  constexpr std::string_view kSlowCause = "The storage is slow, or the host was swapping.";
  constexpr std::string_view kSlowFix =
      "measure both with `minke doctor --model FOLDER`, and keep the weights on a local SSD (under WSL, outside "
      "/mnt/c).";
  return {
    // SGLang kills itself once it has seen a child fail.
    {.id = "peer-gone", .role = FollowOn, .lines = "^killed$ | killed  & python | exited with code -9",
     .after = "sigquit",
     .within = 10 * kNearby, .title = kPeerTitle, .cause = kPeerCause, .fix = kPeerFix},
    {.id = "killed", .role = Suspect,
     .lines = "^killed$ | killed  & python | exit code: -9$ | terminated with -9 | oomkilled | oom-kill | "
              "out of memory: killed process | status=9/kill | exited with code 137 | exited with code -9 | "
              "exit code: -9)",
     .title = "Killed (signal 9)",
     .cause = "Something outside ended the process: most often the kernel, when the host or the container runs out of "
              "RAM.",
     .fix = "confirm it with `dmesg -T | grep -i kill`, then raise the memory limit or load less into RAM."},
    {.id = kDeadRank, .role = FollowOn, .lines = "scheduler is dead",
     .title = kPeerTitle, .cause = kPeerCause, .fix = kPeerFix},
    {.id = "peer-gone", .role = FollowOn,
     .lines = "tcpstore & failed | connection reset by peer | connection closed by peer | broken pipe | eoferror | "
              "sigquit received | received sigquit | ncclremoteerror | remote process exited | cancellederror | "
              "systemexit | connection refused",
     .title = kPeerTitle, .cause = kPeerCause, .fix = kPeerFix},
    {.id = "capture", .role = Suspect,
     .lines = "graph failed: | when stream is capturing | error & during cuda graph capture | "
              "previous error during capture",
     .title = "A graph could not be captured", .cause = "A kernel failed during capture, or cannot be captured.",
     .fix = "leave out --enable-torch-compile, try another --attention-backend, or add --disable-cuda-graph."},
    {.id = "warm-up", .role = Suspect, .lines = "warmup error", .title = "The server's request to itself failed",
     .cause = "Either a proxy caught it, or a rank failed during it.",
     .fix = "unset http_proxy, or add the server's address to no_proxy. Otherwise read the traceback below this line."},
    {.id = kUnknownError, .role = Suspect, .lines = kException, .condition = names_an_exception,
     .title = "An error that doctor does not recognise",
     .cause = "Unknown. This is the first error that is not an after-effect of another.",
     .fix = "read the traceback above this line, and search the project's issues for it."},
    {.id = "stated-error", .role = Suspect, .lines = "^error:  | ] error:  | ]: error: ", .condition = states_an_error,
     .title = "The program stated an error", .fix = "correct what it names; the log offers no fix of its own."},
    {.id = "slow-load", .role = Warning, .lines = "load weight end | checkpoint shards & s/it]",
     .condition = loaded_slowly, .title = kSlowTitle, .cause = kSlowCause, .fix = kSlowFix},
    {.id = "slow-load", .role = Warning, .lines = "warning: storage is slow | warning: the system is swapping",
     .title = kSlowTitle, .cause = kSlowCause, .fix = kSlowFix},
    {.id = "no-room-for-graphs", .role = Warning, .lines = "memory pool end | graph begin",
     .condition = leaves_under_a_gigabyte, .title = "Under 1 GB was left for graph capture",
     .cause = "The KV pool is sized first, and took nearly all of the device's memory.",
     .fix = "lower --mem-fraction-static, to 0.80 for instance, and --cuda-graph-max-bs, or add --disable-cuda-graph."},
  };
}

constexpr std::array kStages{
  Stage{.during = "while serving",
        .lines = "ready to roll | prefill batch | decode batch | workers are healthy | router ready", .serving = true},
  Stage{.lines = "distributed ends | load weight end | graph end | memory pool end | uvicorn running | "
                 "info: warming up"},
  Stage{.during = "while joining the other ranks", .lines = "init torch distributed begin",
        .stall = {.id = "stalled-joining", .role = Role::Suspect, .title = "The log ends while waiting for the other ranks",
                  .cause = "A rank has not started, or the ranks cannot reach each other.",
                  .fix = "check --dist-init-addr, --nnodes and --node-rank on every host, and name the right interface "
                         "in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME (HCCL_ or MCCL_ on other hardware). On one "
                         "host, try NCCL_P2P_DISABLE=1."}},
  Stage{.during = "while loading weights", .lines = "load weight begin | checkpoint shards | info: loading ",
        .stall = {.id = "stalled-loading", .role = Role::Suspect, .title = "The log ends while loading weights",
                  .cause = "If the process is alive, it is downloading or reading slowly. If it is gone, it was "
                           "killed, most often for lack of RAM.",
                  .fix = "check `dmesg -T | grep -i kill`, and measure the storage with `minke doctor --model "
                         "FOLDER`."}},
  Stage{.during = "while capturing graphs", .lines = "graph begin | capturing batches",
        .stall = {.id = "stalled-capturing", .role = Role::Suspect, .title = "The log ends while capturing graphs",
                  .cause = "No error was printed. Capture takes minutes; if it never ends, the ranks are waiting for "
                           "each other. On Ascend that has come from speculation without a usable MTP layer, and from "
                           "too small a collective buffer.",
                  .fix = "add --disable-cuda-graph to bring the error out. With --speculative-algorithm NEXTN, check "
                         "that the checkpoint has a quantised MTP layer, or leave speculation out. On Ascend, raise "
                         "HCCL_BUFFSIZE, to 1500 for instance."}},
  Stage{.during = "while waiting for workers", .lines = "workers to become healthy",
        .stall = {.id = "router-waiting", .role = Role::Suspect, .title = "The router is still waiting for its workers",
                  .cause = "A prefill or decode server does not answer /health: it is still loading, or has failed.",
                  .fix = "ask each worker's /health with curl, and give doctor the log of the one that fails. The "
                         "router gives up after 600 s, and must then be restarted."}},
};
// clang-format on

}  // namespace

std::span<const Signature> signatures() {
  static const auto table = [] {
    std::vector<Signature> all;
    for (const auto part : {leading_signatures, cluster_signatures, accelerator_signatures, software_signatures,
                            signal_signatures, trailing_signatures}) {
      for (const Signature& signature : part()) all.push_back(signature);
    }
    return all;
  }();
  return table;
}

std::span<const Stage> stages() { return kStages; }

}  // namespace minke::doctor
