#include "base/bytes.h"

#include <gtest/gtest.h>

#include "base/progress.h"

namespace minke {
namespace {

TEST(Bytes, AreShownInTheLargestUnit) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes(kGiB - 1), "1.0 GiB");
  EXPECT_EQ(format_bytes(688'574'839'360), "641.3 GiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16.0 EiB");
}

TEST(Sizes, MayBeWrittenInManyWays) {
  for (const char* text : {"10000", "1e4", "10000.0", "10k", "0.01M"}) EXPECT_EQ(parse_size(text), 10000) << text;
  EXPECT_EQ(parse_size("1.001k"), 1001);
  EXPECT_EQ(parse_size("32Ki"), 32768);
  EXPECT_EQ(parse_size("1.5Gi"), 3 << 29);
  EXPECT_EQ(parse_size("2T"), 2'000'000'000'000);
  EXPECT_EQ(parse_size("-1"), -1);
  EXPECT_EQ(parse_size("9223372036854775807"), INT64_MAX);
}

TEST(Sizes, MustBeWholeAndExact) {
  for (const char* text : {"", "k", "1.5", "1.0001k", "10K", "10 k", "10kB", "nan", "inf", "1e30", "0x10", "1e-9"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Progress, GivesTheRateAndTheTimeLeft) {
  EXPECT_EQ(describe_progress(kGiB, 4 * kGiB, 128 * kMiB), "25% of 4.0 GiB, 128.0 MiB/s, 24 s left");
  EXPECT_EQ(describe_progress(0, 600 * kMiB, kMiB), "0% of 600.0 MiB, 1.0 MiB/s, 10 min left");
  EXPECT_EQ(describe_progress(0, 9000 * kMiB, kMiB), "0% of 8.8 GiB, 1.0 MiB/s, 2.5 h left");
  EXPECT_EQ(describe_progress(1, 2, 0), "50% of 2 B");
  EXPECT_EQ(describe_progress(0, 0, 5), "100% of 0 B");
}

}  // namespace
}  // namespace minke
