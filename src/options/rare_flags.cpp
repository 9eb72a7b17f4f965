#include "options/rare_flags.h"

#include "base/split.h"

namespace minke {
namespace {

// Each is a list of names, separated by spaces.
struct Names {
  std::string_view switches;
  std::string_view valued;
  std::string_view listed;
  std::string_view sizes;  // which ask for nothing at 1
};

// clang-format off
constexpr Names kWithoutEffect{
    .switches =
        "--enable-multimodal --enable-fp32-lm-head --enable-tf32-matmul --enable-dynamic-chunking "
        "--disable-priority-preemption --schedule-low-priority-values-first --abort-on-priority-when-disabled "
        "--disable-hybrid-swa-memory --prefill-only-disable-kv-cache --enable-page-major-kv-layout "
        "--enable-unified-memory --disable-chunked-prefix-cache --enable-prefill-cp --enable-dsa-cache-layer-split "
        "--enable-cp-decode-attn-tp --enable-kv-cache-sharding --dcp-replicate-q-proj "
        "--enable-dp-attention-local-control-broadcast --enable-tp-lm-head-all-to-all --enable-attn-tp-input-scattered "
        "--enable-shared-experts-attn-tp --enable-dense-mlp-attn-tp --enable-layernorm-sp --disable-attn-tp-gather "
        "--enable-nsa-prefill-context-parallel --enable-dsa-prefill-context-parallel --enable-prefill-context-parallel "
        "--mlx-enable-sampling --use-ray --strip-thinking-cache --enable-ssl-refresh --show-time-cost "
        "--enable-mfu-metrics --collect-tokens-histogram --enable-request-time-stats-logging "
        "--constrained-json-disable-any-whitespace --disable-outlines-disk-cache --enable-lean-attention "
        "--disable-flashinfer-autotune --disable-prefill-cuda-graph --disable-decode-cuda-graph "
        "--enable-profile-cuda-graph --enable-cudagraph-gc --debug-cuda-graph --enable-layerwise-nvtx-marker "
        "--enable-nccl-nvls --enable-symm-mem --triton-attention-reduce-in-fp32 --flashinfer-mla-disable-ragged "
        "--enable-flashinfer-mla --enable-fused-qk-norm-rope --enable-precise-embedding-interpolation "
        "--enable-fused-moe-sum-all-reduce --enable-deepseek-v4-fp4-indexer --enable-mscclpp --enable-torch-symm-mem "
        "--enable-scattered-sconv --pre-warm-nccl --enable-quant-communications --enable-flashinfer-allreduce-fusion "
        "--enforce-disable-flashinfer-allreduce-fusion --enable-aiter-allreduce-fusion --enable-torch-compile-debug-mode "
        "--speculative-use-rejection-sampling --speculative-adaptive --enable-multi-layer-eagle "
        "--speculative-dspark-align-verify-tokens-to-graph-tier --enable-ep-moe --enable-deepep-moe "
        "--enable-w4a4-mxfp4-megamoe --enable-expert-distribution-metrics --enable-elastic-expert-backup "
        "--enable-waterfill --disable-flashinfer-cutlass-moe-fp4-allgather --enforce-shared-experts-fusion "
        "--enable-mamba-cache-stochastic-rounding --enable-int8-mamba-checkpoint --enable-linear-replayssm "
        "--enable-linear-replayssm-spec --enable-broadcast-mm-inputs-process --enable-prefix-mm-cache "
        "--mm-enable-dp-encoder --trust-mm-content-hashes --enable-mm-global-cache --disable-fast-image-processor "
        "--keep-mm-feature-on-device --language-model-only --enable-lora-overlap-loading --lora-use-virtual-experts "
        "--lora-strict-loading --experts-shared-outer-loras --disaggregation-decode-enable-offload-kvcache "
        "--disaggregation-enable-kv-checksum --dllm-fdfo --weight-loader-disable-mmap "
        "--weight-loader-prefetch-checkpoints --weight-loader-drop-cache-after-load --enable-prefill-delayer "
        "--enable-dynamic-batch-tokenizer --enable-tokenizer-batch-encode --disable-tokenizer-batch-decode "
        "--enable-weights-cpu-backup --enable-draft-weights-cpu-backup",
    .valued =
        "--tokenizer-mode --tokenizer-backend --detokenizer-worker-num --model-impl --model-config-parser "
        "--prefill-decode-interval --prefill-max-requests --default-priority-value "
        "--priority-scheduling-preemption-threshold --retraction-policy --swa-full-tokens-ratio "
        "--radix-eviction-policy-config --radix-cache-backend --num-continuous-decode-steps --scheduler-recv-interval "
        "--nccl-port --pp-max-micro-batch-size --pp-async-batch-depth --dcp-comm-backend --cp-strategy "
        "--nsa-prefill-cp-mode --dsa-prefill-cp-mode --shared-experts-tp-size --warmups --http2-max-concurrent-streams "
        "--http2-initial-connection-window-size --file-storage-path --asr-max-buffer-seconds "
        "--asr-max-concurrent-sessions --batch-notify-size --log-level-http --log-requests-format "
        "--load-snapshot-publish-interval --tokenizer-metrics-custom-labels-header --extra-metric-labels "
        "--gc-warning-threshold-secs --trace-modules --otlp-traces-endpoint --otlp-service-name "
        "--export-metrics-to-file-dir --constrained-json-whitespace-pattern --constrained-json-max-whitespace-cnt "
        "--mm-attention-backend --fp8-gemm-backend --fp4-gemm-backend --bf16-gemm-backend --nsa-prefill-backend "
        "--nsa-decode-backend --dsa-prefill-backend --dsa-decode-backend --dsa-paged-mqa-logits-backend "
        "--dsa-topk-backend --dsv4-prefill-backend --dsv4-attn-backend --cuda-graph-config --cuda-graph-max-bs-prefill "
        "--cuda-graph-prefill-max-context --cuda-graph-max-seq-len-prefill --piecewise-cuda-graph-max-tokens "
        "--piecewise-cuda-graph-compiler --triton-attention-num-kv-splits --triton-attention-split-tile-size "
        "--flashinfer-allreduce-fusion-backend --flashinfer-a2a-dispatch-type --flashinfer-mxfp4-moe-precision "
        "--speculative-draft-load-format --speculative-draft-attention-backend "
        "--speculative-draft-kv-cache-dtype --speculative-draft-window-size --speculative-dsa-topk-backend "
        "--speculative-moe-runner-backend --speculative-moe-a2a-backend --speculative-adaptive-config "
        "--speculative-dflash-block-size --speculative-dspark-block-size "
        "--speculative-ngram-branch-length --speculative-ngram-min-bfs-breadth "
        "--speculative-ngram-max-bfs-breadth --speculative-ngram-match-type --speculative-ngram-max-trie-depth "
        "--speculative-ngram-capacity --speculative-ngram-external-corpus-path --speculative-ngram-external-sam-budget "
        "--speculative-ngram-external-corpus-max-tokens --deepep-v2-mode --fuseep-mode --deepep-dispatcher-output-dtype "
        "--ep-dispatch-algorithm --eplb-algorithm --eplb-rebalance-layers-per-chunk "
        "--eplb-min-rebalancing-utilization-threshold --expert-distribution-recorder-mode "
        "--expert-distribution-recorder-buffer-size --expert-balancedness-report-mode --elastic-ep-backend "
        "--mooncake-ib-device --tbo-token-distribution-threshold --mamba-backend --max-mamba-cache-size --mamba-ssm-dtype "
        "--mamba-full-memory-ratio --mamba-scheduler-strategy --mamba-radix-cache-strategy --mamba-track-interval "
        "--linear-attn-backend --linear-attn-decode-backend --linear-attn-prefill-backend --linear-attn-verify-backend "
        "--hicache-host-memory-mode --hicache-host-memory-fraction --hisparse-config --lmcache-config-file "
        "--flexkv-config-file --mm-process-config --mm-processor-worker-num --mm-io-worker-num --mm-max-concurrent-calls "
        "--mm-per-request-timeout --mm-preprocess-cache-size-mb --mm-global-cache-backend --mm-feature-transport "
        "--media-url-max-file-size-mb --limit-mm-data-per-request --image-processor-backend --lora-eviction-policy "
        "--max-lora-chunk-size --lora-drain-wait-threshold --offload-group-size --offload-num-in-group "
        "--offload-prefetch-step --offload-mode --dllm-algorithm-config --disaggregation-decode-extra-slots "
        "--disaggregation-decode-polling-interval --optimistic-prefill-attempts --encoder-transfer-backend "
        "--encoder-bootstrap-port --pdmux-config-path --sm-group-num --startup-weight-load-mode "
        "--weight-loader-prefetch-num-threads --engine-info-bootstrap-port --prefill-delayer-max-delay-passes "
        "--prefill-delayer-token-usage-low-watermark --prefill-delayer-queue-min-ratio --prefill-delayer-max-delay-ms "
        "--min-free-slots-delay --kv-canary --kv-canary-sweep-interval --dynamic-batch-tokenizer-batch-size "
        "--dynamic-batch-tokenizer-batch-timeout",
    .listed =
        "--numa-node --gc-threshold --log-requests-target --uvicorn-access-log-exclude-prefixes "
        "--tokenizer-metrics-allowed-custom-labels --bucket-time-to-first-token --bucket-inter-token-latency "
        "--bucket-e2e-request-latency --prompt-tokens-buckets --generation-tokens-buckets --flashinfer-autotune-skip-ops "
        "--cuda-graph-bs-prefill --piecewise-cuda-graph-tokens --allowed-media-domains "
        "--prefill-delayer-forward-passes-buckets --prefill-delayer-wait-seconds-buckets",
};

constexpr Names kUnsupported{
    .switches =
        "--quantize-and-serve --grpc-mode --smg-grpc-mode --enable-http2 --trust-request-chat-template --return-input-ids "
        "--return-output-ids --enable-strict-thinking --stream-response-default-include-usage --enable-streaming-session "
        "--enable-session-radix-cache --enable-response-store --enable-forward-pass-metrics --enable-trace "
        "--export-metrics-to-file --enable-hisparse --enable-lmcache --enable-flexkv "
        "--enable-unified-cache-external-linker --encoder-only --language-only --enable-adaptive-dispatch-to-encoder "
        "--enable-pdmux --enable-pd-role-switch --delete-ckpt-after-loading --checkpoint-engine-wait-weights-before-ready "
        "--remote-instance-weight-loader-start-seed-via-transfer-engine --enable-memory-saver "
        "--enable-custom-logit-processor --enable-return-hidden-states --enable-return-routed-experts "
        "--enable-return-indexer-topk --enable-mis --model-checksum",
    .valued =
        "--quantization-param-path --modelopt-quant --modelopt-checkpoint-restore-path --modelopt-checkpoint-save-path "
        "--modelopt-export-path --rl-quant-profile --rl-on-policy-target --fastapi-root-path --grpc-port --sidecar "
        "--sidecar-args --smg-http-sidecar-port --ssl-keyfile --ssl-certfile --ssl-ca-certs --ssl-keyfile-password "
        "--weight-version --hf-chat-template-name --completion-template --tool-server --crash-dump-folder "
        "--kv-events-config --load-publish-endpoint --dllm-algorithm --remote-instance-weight-loader-backend "
        "--remote-instance-weight-loader-seed-instance-ip --remote-instance-weight-loader-seed-instance-service-port "
        "--remote-instance-weight-loader-send-weights-group-ports --modelexpress-config --decrypted-config-file "
        "--decrypted-draft-config-file --weight-cache-mode --weight-cache-socket --weight-cache-timeout "
        "--return-hidden-states-mode --debug-tensor-dump-output-folder --debug-tensor-dump-input-file --forward-hooks "
        "--msprobe-dump-config",
    .listed =
        "--custom-weight-loader --encoder-urls --encoder-register-urls --debug-tensor-dump-layers",
    .sizes =
        "--attn-cp-size --attn-dp-size --dcp-size --dwdp-size --moe-dp-size",
};
// clang-format on

}  // namespace

std::vector<Flag> with_rare_flags(std::vector<Flag> flags, Support support) {
  const auto add = [&](std::string_view names, std::string_view value, std::string_view neutral = "") {
    for (const std::string_view name : split_any(names, " ")) {
      flags.push_back({.names = name, .value = value, .choices = neutral, .rare = true});
    }
  };
  const Names& names = support == Support::WithoutEffect ? kWithoutEffect : kUnsupported;
  add(names.switches, "");
  add(names.valued, "VALUE");
  add(names.listed, "VALUE...");
  add(names.sizes, "VALUE", "1");
  return flags;
}

}  // namespace minke
