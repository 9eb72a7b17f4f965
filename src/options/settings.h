#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace minke {

// What the command line asks for. Each member is the flag of the same name, which docs/flags.md describes. Numbers are
// in range, choices are valid and JSON flags hold the text of an object. An empty string means that it is not set.
struct Settings {
  std::string config;  // a file, whose flags are already among these
  std::string model_path;
  std::string tokenizer_path;     // model_path unless given
  std::string served_model_name;  // model_path unless given
  std::string revision;
  std::string download_dir;
  std::string load_format = "auto";
  std::string json_model_override_args = "{}";
  std::string dtype = "auto";
  std::string kv_cache_dtype = "auto";
  std::string quantization;
  std::string kt_weight_path;
  std::string kt_method;

  std::string device = "auto";
  std::string cpu_isa = "auto";
  std::optional<int> kt_cpuinfer;
  std::optional<int> kt_threadpool_count;
  std::optional<int> context_length;
  bool allow_longer_context = false;
  std::optional<int> max_total_tokens;
  std::optional<int> max_running_requests;
  int max_queued_requests = 4096;
  std::optional<int> chunked_prefill_size;  // -1 is a whole context
  bool disable_radix_cache = false;
  bool enable_deterministic_inference = false;
  std::optional<int64_t> random_seed;

  std::string speculative_algorithm;
  std::string speculative_draft_model_path;
  std::string speculative_draft_model_revision;
  std::optional<int> speculative_num_steps;
  std::optional<int> speculative_num_draft_tokens;
  std::optional<int> speculative_eagle_topk;
  std::optional<int> speculative_ngram_min_match_window_size;
  std::optional<int> speculative_ngram_max_match_window_size;
  bool disable_speculative_backoff = false;

  std::string host = "127.0.0.1";
  int port = 30000;  // 0 takes any free port
  std::string api_key;
  std::vector<std::string> allowed_origins;  // "*" allows all
  std::vector<std::string> allowed_hosts;    // "*" allows all
  double drain_timeout = 30;                 // seconds
  double watchdog_timeout = 300;
  double soft_watchdog_timeout = 30;
  double health_check_timeout = 20;
  std::string log_level = "info";

  std::string chat_template;  // a file
  std::string default_chat_template_kwargs = "{}";
  std::string sampling_defaults = "model";  // or "openai"
  std::string preferred_sampling_params = "{}";
  bool allow_auto_truncate = false;
  int stream_interval = 1;
  bool incremental_streaming_output = false;
  bool enable_cache_report = false;
  bool skip_tokenizer_init = false;

  // Flags and variables that were given and change nothing, such as "--attention-backend".
  std::vector<std::string> without_effect;
};

}  // namespace minke
