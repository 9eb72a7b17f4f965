#pragma once

#include <string_view>

#include "doctor/log/diagnosis.h"

namespace minke::doctor {

// With the alarming lines that a good start also has.
inline constexpr std::string_view kHealthyStart =
    R"([2026-03-01 09:00:00] server_args=ServerArgs(name='segmentation fault')
[2026-03-01 09:00:01 TP0] Init torch distributed begin.
[2026-03-01 09:00:02 TP0] Ignore import error when loading models.video: No module named 'decord'
[2026-03-01 09:00:03 TP0] Load weight begin. avail mem=70.00 GB
Loading safetensors checkpoint shards: 100% | 90/90 [09:00<00:00, 6.00s/it]
[2026-03-01 09:09:03 TP0] Load weight end. avail mem=20.00 GB, mem usage=50.00 GB.
[2026-03-01 09:09:04 TP0] Memory pool end. avail mem=8.00 GB
[2026-03-01 09:09:05 TP0] Capture cuda graph begin. avail mem=8.00 GB
)";

inline constexpr std::string_view kNoise = R"([rank1]:[W301 TCPStore.cpp:1] recvValue failed: Connection reset by peer
[2026-03-01 10:00:09] Received sigquit from a child process.
Traceback (most recent call last):
    raise EOFError
EOFError
)";

inline Diagnosis examine(std::string_view log, size_t piece_bytes = 1 << 16) {
  return diagnose([&] {
    const std::string_view piece = log.substr(0, piece_bytes);
    log.remove_prefix(piece.size());
    return piece;
  });
}

inline std::string_view first_id(std::string_view log) {
  const Diagnosis diagnosis = examine(log);
  return diagnosis.failures.empty() ? "" : diagnosis.failures.front().id;
}

}  // namespace minke::doctor
