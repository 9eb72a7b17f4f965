#include "doctor/log/signatures.h"

namespace minke::doctor {

// Devices, their memory and their kernels.
// clang-format off
std::vector<Signature> accelerator_signatures() {
  using enum Role;
  return {
    {.id = "device-memory",
     .lines = "cuda out of memory | hip out of memory | npu out of memory | musa out of memory | outofmemoryerror | "
              "cuda error: out of memory | cuda failure & out of memory | cublas_status_alloc_failed",
     .title = "The device ran out of memory",
     .cause = "Weights, KV pool, graphs and activations together need more than it has, or another process holds some.",
     .fix = "if the weights were loading, raise --tp or use a quantised model. Otherwise lower --mem-fraction-static, "
            "and --cuda-graph-max-bs for capture or --chunked-prefill-size for prefill."},
    {.id = "no-room-for-kv", .lines = "not enough memory & mem-fraction-static",
     .title = "No memory is left for the KV pool",
     .cause = "The weights take all of the share of the device that --mem-fraction-static allows.",
     .fix = "raise --mem-fraction-static or --tp, use a quantised model, or end other processes on the device."},
    {.id = "kv-allocation", .lines = "out of memory. Try to lower your batch size",
     .title = "The scheduler ran out of KV pages", .cause = "It admitted more tokens than its pool could then supply.",
     .fix = "lower --max-running-requests or --chunked-prefill-size, raise --schedule-conservativeness, or upgrade "
            "SGLang."},
    {.id = "kv-leak", .lines = "memory leak detected", .title = "The scheduler lost track of KV pages",
     .cause = "A fault in SGLang: its count of the pool did not add up while it was idle.",
     .fix = "upgrade it. Meanwhile try --disable-radix-cache, or leave out speculation and the hierarchical cache."},
    {.id = "kv-pool-full", .role = Warning, .lines = "out of memory happened | kv cache pool is full",
     .title = "The KV pool filled up",
     .cause = "Requests were sent back to the queue, which costs time but loses none.",
     .fix = "if it is frequent, raise --mem-fraction-static or --schedule-conservativeness."},
    {.id = "unbalanced-memory", .lines = "memory capacity is unbalanced", .title = "The GPUs have unequal free memory",
     .cause = "Another process holds memory on some of them, or they differ in size.",
     .fix = "end that process (nvidia-smi lists it), or choose equal GPUs with CUDA_VISIBLE_DEVICES."},
    {.id = "musa-memory-access", .lines = "musa & illegal memory access", .title = "An illegal memory access on MUSA",
     .cause = "On a decode server, usually the driver has lost its settings: reinstalling it erases mtgpu.conf, which "
              "sets tp_pci_vender_id to 0x15B3. mt_peermem must be loaded too.",
     .fix = "run `minke doctor` on that host: it checks both, and gives the commands."},
    {.id = "memory-access", .lines = "illegal memory access | device-side assert triggered",
     .title = "A device kernel faulted",
     .cause = "Not established: kernels run asynchronously, so the traceback may not show the one at fault.",
     .fix = "run with CUDA_LAUNCH_BLOCKING=1 --disable-cuda-graph to find it, and try another --attention-backend. On "
            "a decode server, check the peer-memory module with `minke doctor`."},
    {.id = "unsupported-gpu",
     .lines = "no kernel image is available | only supports sm | not compatible with the current pytorch",
     .title = "A kernel was not built for this GPU",
     .cause = "The GPU is older or newer than those that the installed packages were compiled for.",
     .fix = "install builds of PyTorch and sgl-kernel for this GPU, or try --attention-backend triton "
            "--sampling-backend pytorch."},
    {.id = "no-fp8", .lines = "fp8e4nv & not supported", .title = "The GPU has no FP8",
     .cause = "FP8 weights and caches need compute capability 8.9 or later, and an A100 has 8.0.",
     .fix = "use a BF16, INT8 or AWQ checkpoint, and leave out an FP8 --kv-cache-dtype."},
    {.id = "ascend-operator", .role = Fatal, .lines = "npu function error | 9999: inner error | call acl api failed",
     .title = "An Ascend operator failed",
     .cause = "CANN gives the reason near this line, after a code such as EZ1001 or EZ9999.",
     .fix = "run with ASCEND_LAUNCH_BLOCKING=1 and read ~/ascend/log. Check that CANN's kernel package is the one for "
            "this chip, and that torch_npu matches it."},
    {.id = "driver",
     .lines = "driver version is insufficient | driver on your system is too old | driver/library version mismatch | "
              "unsupported toolchain | system not yet initialized",
     .title = "The driver does not suit the CUDA libraries",
     .cause = "It is older than they need (CUDA 13 needs 580), was upgraded without a reboot, or lacks its fabric "
              "manager.",
     .fix = "upgrade the driver and reboot, or install packages for the CUDA version that nvidia-smi shows."},
    {.id = "no-device",
     .lines = "no cuda gpus are available | found no nvidia driver | no accelerator ( | invalid device ordinal",
     .title = "A GPU that was asked for is not there",
     .cause = "The process sees fewer than --tp needs, or none.",
     .fix = "check nvidia-smi, CUDA_VISIBLE_DEVICES and the container's --gpus, or lower --tp."},
    {.id = "peer-access", .lines = "peer access is not supported", .title = "The GPUs cannot reach each other's memory",
     .cause = "The custom all-reduce assumes that they can.",
     .fix = "add --enable-p2p-check or --disable-custom-all-reduce."},
    {.id = "autotune", .lines = "autotune profiler returned no GPU kernel time",
     .title = "MUSA's autotuning could not time a kernel",
     .cause = "Its profiler fails in a container that was started with --privileged.",
     .fix = "if the model fits one host, start the container without --privileged."},
    {.id = "watchdog", .lines = "watchdog timeout (", .title = "A step did not finish in time",
     .cause = "The scheduler hung in a kernel or a collective, or was still compiling kernels or working through a "
              "long prompt.",
     .fix = "read the stacks near this line, and the other hosts' logs. If it was only slow, raise "
            "--watchdog-timeout."},
    {.id = "detokenizer", .role = Suspect, .lines = "get a response from detokenizer",
     .title = "The health check got no reply",
     .cause = "The detokenizer process never started, or the scheduler before it is stuck or busy with a long prefill.",
     .fix = "restart the whole service. If it comes back under load, look at the scheduler with py-spy dump."},
  };
}
// clang-format on

}  // namespace minke::doctor
