#include "doctor/log/signatures.h"

namespace minke::doctor {

// Collectives, RDMA, and the prefill/decode split.
// clang-format off
std::vector<Signature> cluster_signatures() {
  using enum Role;
  return {
    {.id = "hccl-buffer",
     .lines = "aclnnDispatchNormal & failed | hccl_buffsize & too small | dispatchnormal & tiling | "
              "moedistribute & tiling failed",
     .title = "Ascend's expert dispatch failed",
     .cause = "Most often its collective buffer, HCCL_BUFFSIZE, is too small, which shows as tiling and workspace "
              "errors at warm-up.",
     .fix = "on every host set HCCL_BUFFSIZE (in MB) to at least 2 * (106 MB + T * 3 * H * top_k bytes) + 20 MB, with "
            "T the tokens per round and H the hidden size: for DeepSeek-V3 about 400 at T = 512 and 1580 at T = 4096. "
            "One deployment was cured by 1500 with multi-round dispatch off (unset DEEPEP_NORMAL_LONG_SEQ_ROUND and "
            "DEEPEP_NORMAL_LONG_SEQ_PER_ROUND_TOKENS)."},
    {.id = "ibgda", .lines = "init failed for transport: IBGDA",
     .title = "DeepEP's low-latency transport did not start",
     .cause = "It needs RDMA that the GPU itself starts (IBGDA), which the driver is not set up for.",
     .fix = "use --deepep-mode normal; SGLang does not read a DEEPEP_MODE variable. Then check the peer-memory module "
            "and the names in --disaggregation-ib-device with `minke doctor`."},
    {.id = "rdma-registration",
     .lines = "failed to register memory | memory registration failed | ibv_reg_mr & failed | rdma & regist & fail",
     .title = "Memory could not be registered for RDMA",
     .cause = "The peer-memory module (nvidia_peermem or mt_peermem) is not loaded, the limit on locked memory is low, "
              "or on Moore Threads tp_pci_vender_id is not 0x15B3.",
     .fix = "run `minke doctor` on that host: it checks all three, and gives the commands."},
    {.id = "rdma-device",
     .lines = "invalid ib device | no available rnic | no rdma devices found | ib device & not found | "
              "ib device & does not exist | no matched device found",
     .title = "An RDMA device was not found",
     .cause = "--disaggregation-ib-device names one that this host lacks, or the container cannot see /dev/infiniband.",
     .fix = "use the names that `minke doctor` or ibdev2netdev lists, and pass /dev/infiniband to the container."},
    {.id = "socket-interface",
     .lines = "no socket interface found | socketStartConnect & failed | netsocket & connection failed | "
              "connectFullMesh failed | unable to find address for",
     .title = "The ranks could not connect",
     .cause = "With several network cards or an overlay network, an interface was chosen that cannot reach the peer.",
     .fix = "on every host, name the interface that can in GLOO_SOCKET_IFNAME and in NCCL_SOCKET_IFNAME, "
            "MCCL_SOCKET_IFNAME (Moore Threads) or HCCL_SOCKET_IFNAME (Ascend)."},
    {.id = "no-infiniband", .role = Warning, .lines = "NET/IB : No device found | NET/IB: No device found",
     .title = "The collective library found no RDMA device",
     .cause = "Traffic between hosts falls back to TCP. On a single host this does not matter.",
     .fix = "check the devices with `minke doctor`, pass /dev/infiniband to the container, and check that the library "
            "supports the card."},
    {.id = "same-host-name", .lines = "failed to open shared memory slab",
     .title = "Shared memory was tried between two hosts",
     .cause = "The hosts have the same host name, so each takes the other's ranks for its own.",
     .fix = "give every host, or its container (--hostname), a name of its own."},
    {.id = "shared-memory", .lines = "error while creating shared memory segment | /dev/shm & no space left",
     .title = "/dev/shm is too small", .cause = "The ranks on a host talk through it, and Docker gives it 64 MB.",
     .fix = "start the container with --shm-size 32g or --ipc=host; on Kubernetes, mount a Memory emptyDir there."},
    {.id = "kv-transfer", .role = Suspect,
     .lines = "mooncake session & not alive | failed to get kvcache from prefill | failed to send kv chunk | "
              "kvtransfererror",
     .title = "The KV cache does not get from prefill to decode",
     .cause = "Both sides can look healthy while the link is dead or crawls: they are on different RDMA subnets, the "
              "link is bad, or the other side has died.",
     .fix = "put both on one RDMA subnet, and measure the link with ib_write_bw, which should give over 1 GB/s. Give "
            "doctor the other side's log too."},
    {.id = "mooncake-tcp", .lines = "tcp_transport.cpp & bad address",
     .title = "Mooncake could not send the KV cache over TCP",
     .cause = "It is not using RDMA, and probably this build of its TCP transport cannot read GPU memory.",
     .fix = "give it an RDMA device with --disaggregation-ib-device, or use a build of Mooncake with CUDA support."},
    {.id = "router-timeout", .lines = "timeout  & waiting for workers | timeout waiting for & healthy",
     .title = "The router gave up waiting for its workers",
     .cause = "They took longer to load than it waits, 600 s by default, or have failed.",
     .fix = "once every worker answers /health, restart the router alone. Raise --worker-startup-timeout-secs."},
    {.id = "rendezvous-timeout", .lines = "clients joined | client socket has timed out",
     .title = "Not every rank arrived",
     .cause = "A host has not started, has failed, or cannot reach --dist-init-addr.",
     .fix = "check --dist-init-addr, --nnodes and --node-rank on every host, and the firewall between them."},
    {.id = "load-barrier", .role = Suspect, .lines = "could finish the model loading",
     .title = "Some ranks did not finish loading",
     .cause = "They read their weights much more slowly than this one, or have died.",
     .fix = "give doctor the other hosts' logs, and compare the hosts' storage with `minke doctor --model FOLDER`."},
    {.id = "collective-timeout", .role = Suspect, .lines = "caught collective operation timeout",
     .title = "A collective operation timed out", .cause = "Another rank hung or died, or the link to it did.",
     .fix = "give doctor the logs of the other hosts. If none has an error, run with NCCL_DEBUG=INFO."},
    {.id = "deepep-timeout", .role = Suspect, .lines = "deepep error: & timeout | deepep dispatch & timeout",
     .title = "DeepEP timed out",
     .cause = "Another rank did not send its tokens in time: it has died, is still compiling kernels, or its link is "
              "bad.",
     .fix = "give doctor the other hosts' logs, compile DeepGEMM's kernels beforehand, and run DeepEP's own tests "
            "between the hosts."},
    {.id = "nccl", .role = Fatal,
     .lines = "nccl error: unhandled | ncclsystemerror | ncclunhandledcudaerror | nccl error: internal | "
              "nccl error: invalid usage",
     .title = "NCCL failed",
     .cause = "It does not say why unless asked. Common reasons are a small /dev/shm, a wrong interface, a low limit "
              "on locked memory, and a full GPU.",
     .fix = "run again with NCCL_DEBUG=INFO, and give doctor that log."},
  };
}
// clang-format on

}  // namespace minke::doctor
