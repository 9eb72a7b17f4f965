#pragma once

// For files that Highway compiles once for each instruction set, before its headers.
// Every other target would lengthen the build and run the same instructions as one of these.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
