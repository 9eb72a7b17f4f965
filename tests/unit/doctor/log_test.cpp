#include <array>
#include <random>

#include <gmock/gmock.h>

#include "doctor/examine.h"
#include "doctor/log/patterns.h"

namespace minke::doctor {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

const std::string kStart(kHealthyStart);
const std::string kReady = "The server is fired up and ready to roll!\n";
const std::string kOutOfMemory = "[10:00:00 DP1 TP5] CUDA out of memory.";

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Patterns, AgreeWithAPlainSearch) {
  std::mt19937 random(1);
  const auto word = [&](size_t most) {
    std::string text(1 + random() % most, 'a');
    for (char& letter : text) letter += random() % 3;
    return text;
  };
  for (int round = 0; round < 100; ++round) {
    const std::string a = word(4), b = word(4), c = word(4), d = word(2);
    // NOLINTNEXTLINE(performance-inefficient-string-concatenation)
    const std::vector<std::string> texts{a, b + " & " + c, "^" + d + " | " + a + "$"};
    PatternSet patterns(std::vector<std::string_view>(texts.begin(), texts.end()));
    for (int trial = 0; trial < 20; ++trial) {
      const std::string line = word(20);
      std::array<bool, 3> found{};
      for (const auto [pattern, offset] : patterns.match(line)) {
        found[pattern] = true;
        EXPECT_TRUE(pattern != 0 || offset == line.find(a));
      }
      EXPECT_THAT(found, ElementsAre(line.contains(a), line.contains(b) && line.contains(c),
                                     line.starts_with(d) || line.ends_with(a)));
    }
  }
}

TEST(Log, AHealthyOneShowsNothing) {
  EXPECT_EQ(first_id(""), "");
  EXPECT_EQ(first_id(kStart + kReady + "[10:00:00] Receive: obj=Request(text='CUDA out of memory" +
                     repeated(" x", 9000) + " Segmentation fault')\n"),
            "");
  EXPECT_FALSE(examine(kStart + kReady).recognised());
}

TEST(Log, ASegfaultTakesItsRankAndStageFromOtherLines) {
  const Diagnosis diagnosis = examine(kStart + "!!! Segfault encountered !!!\n[10:00:01] Rank 2 scheduler is dead.\n" +
                                      std::string(kNoise) + "[10:00:09] Exit code: -11\n");
  ASSERT_EQ(diagnosis.failures.size(), 1);
  const Failure& failure = diagnosis.failures.front();
  EXPECT_EQ(failure.rank, 2);
  EXPECT_EQ(failure.during, "while capturing graphs");
  EXPECT_THAT(failure.evidence, ElementsAre(Field(&Evidence::line, 9), Field(&Evidence::line, 10)));
  EXPECT_THAT(failure.cause, HasSubstr("Not established"));
  EXPECT_EQ(diagnosis.follow_on_lines, 4);
}

TEST(Log, AnExceptionTakesTheRankOfItsTraceback) {
  const std::string log =
      "[10:00:00 TP3] Scheduler hit an exception: Traceback\n  File \"a.py\"\nRuntimeError: CUDA out of memory\n";
  EXPECT_EQ(examine(log).failures.front().rank, 3);
}

TEST(Log, TheFirstFailureLeadsEvenIfNoiseIsPrintedBeforeIt) {
  const Diagnosis diagnosis = examine("Memory pool end. avail mem=0.2 GB\n" + std::string(kNoise) + kOutOfMemory +
                                      "\nFatal Python error: Bus error\n");
  EXPECT_THAT(diagnosis.failures, ElementsAre(Field(&Failure::id, "device-memory"), Field(&Failure::id, "bus-error"),
                                              Field(&Failure::id, "no-room-for-graphs")));
  EXPECT_EQ(diagnosis.failures.front().rank, 5);
}

TEST(Log, AnErrorThatTheServerOutlivedDoesNotHideALaterOne) {
  const std::string outlived = kReady + "ValueError: one bad request\nDecode batch. #running-req: 1\n";
  EXPECT_TRUE(examine(outlived).failures.front().survived);
  EXPECT_FALSE(examine(outlived).recognised());
  EXPECT_EQ(first_id(outlived + "Killed\n"), "killed");
  EXPECT_EQ(examine(outlived + "KeyError: 3\n").failures.front().evidence.front().line, 4);
}

TEST(Log, SglangKillingItselfIsNotTakenForTheKernel) {
  EXPECT_EQ(first_id(std::string(kNoise) + "Killed\n"), "peer-gone");
}

TEST(Log, AnUnknownFatalErrorYieldsOnlyToACauseInItsOwnTraceback) {
  const std::string unknown = "Scheduler hit an exception:\nKeyError: 'orca'\n";
  EXPECT_EQ(first_id(unknown + repeated("File a.py\n", 20) + kOutOfMemory), "device-memory");
  EXPECT_EQ(first_id(unknown + repeated("File a.py\n", 200) + kOutOfMemory), "unknown-error");
}

TEST(Log, MinkesOwnCauseAndFixAreQuotedFromAJournal) {
  const Failure failure =
      examine("Mar 01 box minke[7]: error: Port 1: Address already in use.\nMar 01 box minke[7]:   fix: use --port.\n")
          .failures.front();
  EXPECT_EQ(failure.cause, "Port 1: Address already in use.");
  EXPECT_EQ(failure.fix, "use --port.");
}

TEST(Log, HowItWasSavedDoesNotMatter) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : "one\r\n" + kOutOfMemory + "\r\n") utf16 += {letter, '\0'};
  for (const std::string& log :
       {"one\n" + kOutOfMemory, "\xef\xbb\xbfone\r\n" + kOutOfMemory + "\r\n", utf16,
        "\n 10%|#\r 90%|#########\r\x1b[K" + kOutOfMemory + "\t\r100%\n",
        std::string("\x1b]0;title\a\n\x1b[1;31m[10:00:00 DP1 TP5]\x1b(B\x1b[m CUDA \x1b[4mout\x1b[0m of memory.\n")}) {
    for (const size_t piece_bytes : {1, 7, 4096}) {
      const Diagnosis diagnosis = examine(log, piece_bytes);
      ASSERT_EQ(diagnosis.failures.size(), 1) << log;
      EXPECT_EQ(diagnosis.failures.front().evidence.front().line, 2);
      EXPECT_EQ(diagnosis.failures.front().evidence.front().text, kOutOfMemory);
    }
  }
  EXPECT_EQ(first_id("\xef\xbb\xbfKilled\r\n"), "killed");
}

TEST(Log, AFailureIsFoundAnywhereInALongLine) {
  for (size_t lead = 8150; lead < 8200; lead += 7) {
    const Diagnosis diagnosis = examine(std::string(lead, 'x') + kOutOfMemory + " [rank7] " + std::string(20000, 'y'));
    ASSERT_EQ(diagnosis.failures.size(), 1);
    EXPECT_THAT(diagnosis.failures.front().evidence.front().text, HasSubstr("CUDA out of memory"));
    EXPECT_EQ(diagnosis.failures.front().rank, 5);
    EXPECT_LT(diagnosis.failures.front().evidence.front().text.size(), 410);
  }
}

TEST(Log, EvidenceIsInert) {
  const std::string log = kOutOfMemory + " 鲸\a\b\x7f\x1b[2J\xc2\x9b\x9b\xe2\x80\xae{}%n";
  EXPECT_EQ(examine(log).failures.front().evidence.front().text, kOutOfMemory + " 鲸\uFFFD\uFFFD\uFFFD{}%n");
}

}  // namespace
}  // namespace minke::doctor
