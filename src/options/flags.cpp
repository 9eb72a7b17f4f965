#include "options/flags.h"

#include "options/rare_flags.h"

namespace minke {
namespace {

constexpr int64_t kMostTokens = 1 << 30;

// clang-format off
std::vector<Flag> model_flags() {
  return {
    {"--model-path --model", &Settings::model_path, "MODEL",
     "A folder, a GGUF file, or a Hugging Face id such as Qwen/Qwen3-0.6B; ID:Q4_K_M picks a GGUF variant"},
    {"--tokenizer-path", &Settings::tokenizer_path, "MODEL", "Where the tokenizer is, if not with the model"},
    {"--served-model-name", &Settings::served_model_name, "NAME", "The model's name in the API, if not its path"},
    {"--revision", &Settings::revision, "REVISION", "The branch, tag or commit to download, if not main"},
    {"--download-dir", &Settings::download_dir, "FOLDER", "The download cache, if not Hugging Face's own"},
    {"--load-format", &Settings::load_format, "FORMAT", "Where weights come from; dummy makes random ones",
     "auto safetensors gguf dummy"},
    {.names = "--json-model-override-args", .member = &Settings::json_model_override_args, .value = "JSON",
     .help = "Keys that replace those of config.json", .text = TextKind::JsonObject},
    {"--dtype", &Settings::dtype, "TYPE", "The precision of the weights; auto keeps what is stored",
     "auto bfloat16 float16 half float32 float"},
    {"--quantization", &Settings::quantization, "METHOD",
     "w8a8_int8 and w4a8 quantise the weights as they load; the others name a format, which the checkpoint decides",
     "w8a8_int8 w4a8 fp8 w8a8_fp8 blockwise_int8 awq awq_marlin moe_wna16 compressed-tensors modelslim gguf"},
    {"--kt-weight-path --kt-amx-weight-path", &Settings::kt_weight_path, "FOLDER",
     "Take the routed experts from here: those that KTransformers converted, or another checkpoint's"},
    {"--kt-method --kt-amx-method", &Settings::kt_method, "METHOD",
     "The format of those experts, such as AMXINT8; the files decide"},
    {"--kv-cache-dtype", &Settings::kv_cache_dtype, "TYPE", "The precision of the KV cache. Both FP8 names give int8", "auto bf16 bfloat16 int16 int8 fp8_e4m3 fp8_e5m2"},
  };
}

std::vector<Flag> engine_flags() {
  return {
    {"--device", &Settings::device, "DEVICE", "What runs the model; reference is slow, plain code for checking results",
     "auto cpu reference"},
    {"--cpu-isa", &Settings::cpu_isa, "ISA",
     "The CPU kernels: amx, avx512-vnni, avx512, avx-vnni, avx2 or portable; auto takes the first that passes a "
"self-test"},
    {.names = "--kt-cpuinfer", .member = &Settings::kt_cpuinfer, .value = "N",
     .help = "Compute threads; by default one per physical core that affinity and CPU quota allow", .most = 1024},
    {.names = "--kt-threadpool-count", .member = &Settings::kt_threadpool_count, .value = "N",
     .help = "Pools of threads, each owning a share of the weights; by default one per NUMA node with CPUs", .most = 64},
    {.names = "--context-length", .member = &Settings::context_length, .value = "N",
     .help = "The most tokens in a prompt and its output together; by default the model's", .least = 2,
     .most = kMostTokens},
    {.names = "--allow-longer-context", .member = &Settings::allow_longer_context,
     .help = "Accept a --context-length beyond what the model was made for",
     .variable = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"},
    {.names = "--max-total-tokens", .member = &Settings::max_total_tokens, .value = "N",
     .help = "Tokens in the KV pool, as far as memory allows; by default four contexts at most", .least = 16,
     .most = kMostTokens},
    {.names = "--max-running-requests", .member = &Settings::max_running_requests, .value = "N",
     .help = "Requests that run at once; by default up to 256", .most = 65536},
    {"--max-queued-requests", &Settings::max_queued_requests, "N", "Requests that may wait; more get a 503"},
    {.names = "--chunked-prefill-size", .member = &Settings::chunked_prefill_size, .value = "N",
     .help = "Tokens in one step, or -1 for a whole context; by default 2048, cut to about 2 s while others decode",
     .choices = "-1", .most = kMostTokens},
    {"--disable-radix-cache", &Settings::disable_radix_cache, "", "Do not reuse the KV of shared prefixes"},
    {"--enable-deterministic-inference", &Settings::enable_deterministic_inference, "",
     "Make ids and logprobs bit-identical however requests are batched, cached or chunked"},
    {.names = "--random-seed", .member = &Settings::random_seed, .value = "N",
     .help = "Seeds the sampling of requests that bring no seed", .least = 0,
     .most = std::numeric_limits<int64_t>::max()},
  };
}

std::vector<Flag> speculation_flags() {
  return {
    {"--speculative-algorithm", &Settings::speculative_algorithm, "NAME",
     "Where drafts come from: the model's MTP layer (NEXTN or EAGLE), the request's own text, or a draft model",
     "NEXTN EAGLE NGRAM STANDALONE"},
    {"--speculative-draft-model-path --speculative-draft-model", &Settings::speculative_draft_model_path, "MODEL",
     "The draft model, or an export of the MTP layer"},
    {.names = "--speculative-draft-model-revision", .member = &Settings::speculative_draft_model_revision,
     .value = "REVISION", .help = "Its branch, tag or commit, if not main", .rare = true},
    {.names = "--speculative-num-steps", .member = &Settings::speculative_num_steps, .value = "N",
     .help = "The most drafts that a step checks for a request; by default 3, or 11 for NGRAM", .most = 255},
    {.names = "--speculative-num-draft-tokens", .member = &Settings::speculative_num_draft_tokens, .value = "N",
     .help = "The same, plus one", .least = 2, .most = 256},
    {"--speculative-eagle-topk", &Settings::speculative_eagle_topk, "N", "Drafts form a chain, whatever this says"},
    {.names = "--speculative-ngram-min-match-window-size", .member = &Settings::speculative_ngram_min_match_window_size,
     .value = "N", .help = "The fewest last tokens that NGRAM must have seen before; by default 1", .most = 256},
    {.names = "--speculative-ngram-max-match-window-size", .member = &Settings::speculative_ngram_max_match_window_size,
     .value = "N", .help = "The most that it compares; by default 32", .most = 256},
    {"--disable-speculative-backoff", &Settings::disable_speculative_backoff, "",
     "Always draft to the full depth, even when that is slower"},
  };
}

std::vector<Flag> server_flags() {
  return {
    {"--config", &Settings::config, "FILE", "A YAML file of flags, which the command line overrides"},
    {"--host", &Settings::host, "ADDRESS", "The address to listen on"},
    {.names = "--port", .member = &Settings::port, .value = "N", .help = "The port to listen on; 0 takes a free one",
     .least = 0, .most = 65535},
    {.names = "--api-key", .member = &Settings::api_key, .value = "KEY",
     .help = "The bearer token that requests must carry", .text = TextKind::Secret},
    {"--allowed-origins", &Settings::allowed_origins, "ORIGIN...", "Web origins that may call the API; * allows all"},
    {"--allowed-hosts", &Settings::allowed_hosts, "HOST...",
     "Other names that the Host header may hold when listening on loopback; * allows all"},
    {.names = "--drain-timeout", .member = &Settings::drain_timeout, .value = "SECONDS",
     .help = "How long requests may go on after SIGTERM or SIGINT", .least = 0, .most = 86400},
    {.names = "--watchdog-timeout", .member = &Settings::watchdog_timeout, .value = "SECONDS",
     .help = "Fail all requests and exit when the engine has work and finishes no op for this long",
     .most = std::numeric_limits<int64_t>::max()},
    {.names = "--soft-watchdog-timeout", .member = &Settings::soft_watchdog_timeout, .value = "SECONDS",
     .help = "Log what is stuck each time that nothing has moved for this long",
     .most = std::numeric_limits<int64_t>::max()},
    {.names = "--health-check-timeout", .member = &Settings::health_check_timeout, .value = "SECONDS",
     .help = "How long /health_generate waits for its token", .variable = "SGLANG_HEALTH_CHECK_TIMEOUT"},
    {"--log-level", &Settings::log_level, "LEVEL", "The least important lines to log",
     "debug info warning error critical"},
  };
}

std::vector<Flag> request_flags() {
  return {
    {"--chat-template", &Settings::chat_template, "FILE", "A Jinja template to use instead of the model's"},
    {.names = "--default-chat-template-kwargs", .member = &Settings::default_chat_template_kwargs, .value = "JSON",
     .help = "Template variables that a request does not set", .text = TextKind::JsonObject},
    {"--sampling-defaults", &Settings::sampling_defaults, "SOURCE",
     "Whether chat requests take unset values from generation_config.json or from OpenAI's defaults", "model openai"},
    {.names = "--preferred-sampling-params", .member = &Settings::preferred_sampling_params, .value = "JSON",
     .help = "Sampling parameters that a request does not set", .text = TextKind::JsonObject},
    {"--allow-auto-truncate", &Settings::allow_auto_truncate, "",
     "Cut a prompt or an output budget that is too long instead of answering 400"},
    {"--stream-interval", &Settings::stream_interval, "N", "Tokens in one event of a stream"},
    {"--incremental-streaming-output --stream-output", &Settings::incremental_streaming_output, "",
     "Stream deltas from /generate instead of all the text so far"},
    {"--enable-cache-report", &Settings::enable_cache_report, "", "Report cached tokens in OpenAI's usage"},
    {"--skip-tokenizer-init", &Settings::skip_tokenizer_init, "", "Load no tokenizer: token ids in, token ids out"},
  };
}

Flag bare(std::string_view names) { return {.names = names}; }
Flag valued(std::string_view names, std::string_view neutral = "") { return {names, {}, "VALUE", "", neutral}; }
Flag listed(std::string_view names) { return {names, {}, "VALUE..."}; }

std::vector<Flag> flags_without_effect() {
  return {
    bare("--trust-remote-code"), valued("--model-loader-extra-config"), valued("--torchao-config"),
    bare("--log-requests"), valued("--log-requests-level"), valued("--decode-log-interval"),
    bare("--enable-metrics-for-all-schedulers"),
    bare("--skip-server-warmup"), bare("--sleep-on-idle"), valued("--tokenizer-worker-num"),
    valued("--grammar-backend"), bare("--enable-nan-detection"),

    valued("--mem-fraction-static"), valued("--max-prefill-tokens"), bare("--enable-mixed-chunk"),
    valued("--schedule-policy"), valued("--schedule-conservativeness"), bare("--disable-overlap-schedule"),
    valued("--page-size"), valued("--radix-eviction-policy"), valued("--cpu-offload-gb"),

    valued("--attention-backend"), valued("--prefill-attention-backend"), valued("--decode-attention-backend"),
    valued("--sampling-backend"), bare("--enable-torch-compile"), valued("--torch-compile-max-bs"),
    bare("--disable-cuda-graph"), valued("--cuda-graph-backend-decode"), valued("--cuda-graph-backend-prefill"),
    valued("--cuda-graph-max-bs --cuda-graph-max-bs-decode"), listed("--cuda-graph-bs --cuda-graph-bs-decode"),
    bare("--disable-cuda-graph-padding"), bare("--disable-piecewise-cuda-graph"), bare("--enable-piecewise-cuda-graph"),

    bare("--enable-dp-attention"), bare("--enable-dp-lm-head"), valued("--moe-a2a-backend"), valued("--deepep-mode"),
    valued("--deepep-config"), valued("--moe-runner-backend"), valued("--moe-dense-tp-size"), bare("--enable-eplb"),
    valued("--ep-num-redundant-experts"), valued("--eplb-rebalance-num-iterations"), valued("--init-expert-location"),
    bare("--enable-two-batch-overlap"), bare("--enable-single-batch-overlap"), bare("--disable-shared-experts-fusion"),
    valued("--load-balance-method"), bare("--prefill-round-robin-balance"), valued("--dist-init-addr --nccl-init-addr"),
    valued("--dist-timeout"), valued("--base-gpu-id"), valued("--gpu-id-step"), bare("--enable-p2p-check"),
    bare("--disable-custom-all-reduce"),

    valued("--kt-num-gpu-experts"),
    valued("--kt-max-deferred-experts-per-token"), valued("--kt-gpu-experts-ratio"), listed("--kt-numa-nodes"),
    valued("--kt-expert-placement-strategy"), valued("--kt-gpu-prefill-token-threshold"),
    bare("--kt-enable-dynamic-expert-update"), bare("--record-kt-gpu-expert-distribution"),

    valued("--speculative-accept-threshold-single"), valued("--speculative-accept-threshold-acc"),
    valued("--speculative-draft-model-quantization"), valued("--speculative-attention-mode"),
    valued("--speculative-token-map"),

    valued("--disaggregation-transfer-backend"), valued("--disaggregation-bootstrap-port"),
    valued("--disaggregation-ib-device"), valued("--num-reserved-decode-tokens"),
    bare("--disaggregation-decode-enable-radix-cache"), valued("--disaggregation-decode-tp"),
    valued("--disaggregation-decode-dp"), valued("--disaggregation-prefill-pp"),

    valued("--hicache-ratio"), valued("--hicache-size"), valued("--hicache-write-policy"),
    valued("--hicache-io-backend"), valued("--hicache-mem-layout"), valued("--hicache-storage-backend-extra-config"),
    valued("--hicache-storage-prefetch-policy"),

    valued("--max-loras-per-batch"), valued("--max-loaded-loras"), valued("--max-lora-rank"),
    listed("--lora-target-modules"), valued("--lora-backend"),
  };
}

std::vector<Flag> unsupported_flags() {
  return {
    bare("--is-embedding"), valued("--tool-call-parser"), valued("--reasoning-parser"),
    valued("--admin-api-key"), bare("--enable-metrics"), bare("--enable-priority-scheduling"),
    bare("--enable-double-sparsity"),
    valued("--tp-size --tensor-parallel-size", "1"), valued("--pp-size --pipeline-parallel-size", "1"),
    valued("--dp-size --data-parallel-size", "1"), valued("--ep-size --expert-parallel-size --ep", "1"),
    valued("--nnodes", "1"), valued("--node-rank", "0"),
    valued("--kt-lora-path"), valued("--kt-expert-lora-path"),
    valued("--disaggregation-mode", "null"),
    bare("--enable-hierarchical-cache"), valued("--hicache-storage-backend"),
    bare("--enable-lora"), listed("--lora-paths"),
  };
}
// clang-format on

}  // namespace

std::span<const FlagGroup> flag_table() {
  static const std::vector<FlagGroup> table{
      {"Model", Support::Honoured, model_flags()},
      {"Engine", Support::Honoured, engine_flags()},
      {"Speculation", Support::Honoured, speculation_flags()},
      {"Server", Support::Honoured, server_flags()},
      {"Requests", Support::Honoured, request_flags()},
      {"Without effect", Support::WithoutEffect, with_rare_flags(flags_without_effect(), Support::WithoutEffect)},
      {"Unsupported", Support::Unsupported, with_rare_flags(unsupported_flags(), Support::Unsupported)},
  };
  return table;
}

}  // namespace minke
