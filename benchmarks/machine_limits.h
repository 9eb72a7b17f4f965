#pragma once

namespace minke {

// What the hardware can do with this many threads, measured by loops that share no code with the kernels.

// Bytes read per second from memory: eight prefetched streams per thread, in huge pages.
double measure_bandwidth(int threads);

// Integer operations per second on registers alone: vpdpbusd with VNNI, else vpmaddubsw, vpmaddwd and vpaddd. Those
// three saturate on full-range numbers, so an exact product can at best match them.
double measure_int8_peak(int threads);

}  // namespace minke
