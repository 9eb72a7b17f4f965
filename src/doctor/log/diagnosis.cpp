#include "doctor/log/diagnosis.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "doctor/log/lines.h"
#include "doctor/log/patterns.h"
#include "doctor/log/signatures.h"

namespace minke::doctor {
namespace {

// A line that a pattern matched.
struct Mark {
  uint64_t position = 0;  // among the lines that are not blank, from 1; 0 if there has been none
  uint64_t number = 0;
  std::string text;
  size_t offset = 0;
  std::string_view during;
  std::optional<int> traceback_rank;
  bool ends_last_traceback = false;

  std::optional<int> rank() const { return rank_before(text, offset); }
  Evidence evidence() const { return {number, excerpt(text, offset)}; }
};

// What has been seen of one signature.
struct Track {
  const Signature* signature;
  Mark line;
  Mark context;
  bool found = false;

  Role role() const {
    return signature->role == Role::Suspect && line.ends_last_traceback ? Role::Fatal : signature->role;
  }
};

// Each signature has three patterns, and after them all come kLastTraceback and the stages'.
enum Part { Lines, After, Before, PartCount };

std::vector<std::string_view> all_patterns() {
  std::vector<std::string_view> patterns;
  for (const Signature& one : signatures()) patterns.insert(patterns.end(), {one.lines, one.after, one.before});
  patterns.push_back(kLastTraceback);
  for (const Stage& stage : stages()) patterns.push_back(stage.lines);
  return patterns;
}

std::string stated_or(std::string_view known, const Mark& mark, std::string_view label) {
  if (!known.empty()) return std::string(known);
  const size_t at = mark.text.find(label);
  return excerpt(std::string_view(mark.text).substr(at == std::string::npos ? 0 : at + label.size()), 0);
}

class Examiner {
 public:
  Examiner() : patterns_(all_patterns()) {
    for (const Signature& signature : signatures()) tracks_.push_back({&signature});
  }

  void take(const LogLine& line) {
    ++position_;
    if (harmless_ && line.continued) return;
    harmless_ = false;
    bool claimed = false;
    const size_t traceback = tracks_.size() * PartCount;
    for (const auto [pattern, offset] : patterns_.match(line.text)) {
      if (pattern > traceback) return enter(stages()[pattern - traceback - 1], line, offset);
      if (pattern == traceback) {
        traceback_ = {.until = position_ + 3 * kNearby, .rank = rank_before(line.text, offset), .open = true};
        continue;
      }
      Track& track = tracks_[pattern / PartCount];
      if (pattern % PartCount != Lines) {
        see_context(track, pattern % PartCount == Before, line, offset);
      } else if (track.role() == Role::Harmless) {
        harmless_ = true;
        return;
      } else if (!claimed) {
        claimed = see(track, line, offset);
      }
    }
  }

  Diagnosis conclude() && {
    std::erase_if(tracks_, [](const Track& track) { return !track.found; });
    if (stage_ != nullptr && !stage_->stall.id.empty() && position_ - stage_latest_.position <= kNearby &&
        std::ranges::all_of(tracks_, [&](const Track& one) { return tier(one) > tier(Role::FollowOn); })) {
      stage_latest_.during = "";
      tracks_.push_back({&stage_->stall, stage_latest_});
    }
    std::ranges::stable_sort(tracks_, {}, [&](const Track& one) { return std::pair(tier(one), one.line.position); });
    prefer_explanation();

    Diagnosis diagnosis{.follow_on_lines = follow_on_lines_};
    std::vector<uint64_t> told;
    bool told_signal = false;
    for (const Track& track : tracks_) {
      const bool adds_nothing = (track.role() == Role::Signal && std::exchange(told_signal, true)) ||
                                track.role() == Role::FollowOn || track.signature->id == kUnknownError ||
                                std::ranges::contains(told, track.line.position) ||
                                std::ranges::contains(diagnosis.failures, track.signature->id, &Failure::id);
      if (told.empty() || !adds_nothing) diagnosis.failures.push_back(describe(track));
      told.push_back(track.line.position);
    }
    return diagnosis;
  }

 private:
  void mark(Mark& mark, const LogLine& line, size_t offset) const {
    mark.position = position_;
    mark.number = line.number;
    mark.text = line.text;
    mark.offset = offset;
    mark.during = stage_ != nullptr ? stage_->during : "";
    mark.traceback_rank = position_ <= traceback_.until ? traceback_.rank : std::nullopt;
    mark.ends_last_traceback = ends_last_traceback(line);
  }

  bool ends_last_traceback(const LogLine& line) const {
    return traceback_.open && position_ <= traceback_.until && names_an_exception({line.text});
  }

  bool is_near(const Mark& mark, const Signature& signature) const {
    return mark.position > 0 && position_ - mark.position <= signature.within;
  }

  bool survived(const Track& track) const {
    return (track.role() == Role::Suspect || track.role() == Role::FollowOn) && track.line.position < last_serving_;
  }

  // Returns whether the line is the signature's.
  bool see(Track& track, const LogLine& line, size_t offset) {
    const Signature& signature = *track.signature;
    if (signature.condition != nullptr && !signature.condition({line.text, stage_first_.text})) return false;
    const bool complete = signature.after.empty() ? signature.before.empty() : is_near(track.context, signature);
    if (!track.found ||
        (complete && (survived(track) || (track.role() == Role::Suspect && ends_last_traceback(line))))) {
      mark(track.line, line, offset);
      track.found = complete;
    }
    if (complete && signature.role == Role::FollowOn) ++follow_on_lines_;
    if (complete && ends_last_traceback(line)) traceback_.open = false;
    return complete;
  }

  void see_context(Track& track, bool follows, const LogLine& line, size_t offset) {
    if (track.found || (follows && !is_near(track.line, *track.signature))) return;
    mark(track.context, line, offset);
    track.found = follows;
  }

  void enter(const Stage& stage, const LogLine& line, size_t offset) {
    if (std::exchange(stage_, &stage) != &stage) mark(stage_first_, line, offset);
    mark(stage_latest_, line, offset);
    if (stage.serving) last_serving_ = position_;
  }

  static int tier(Role role) { return std::to_underlying(std::max(role, Role::Fatal)); }
  int tier(const Track& track) const { return tier(survived(track) ? Role::Warning : track.role()); }

  void prefer_explanation() {
    if (tracks_.empty() || tracks_.front().role() != Role::Fatal) return;
    const auto cause = std::ranges::find(tracks_, Role::Cause, &Track::role);
    if (cause == tracks_.end() || cause->line.position - tracks_.front().line.position > kNearby) return;
    std::rotate(tracks_.begin(), cause, cause + 1);
  }

  Failure describe(const Track& track) const {
    const Signature& signature = *track.signature;
    Failure failure{.id = signature.id,
                    .title = signature.title,
                    .cause = stated_or(signature.cause, track.line, "error: "),
                    .fix = stated_or(signature.fix, track.context, "fix: "),
                    .evidence = {track.line.evidence()},
                    .rank = track.line.rank(),
                    .during = track.line.during,
                    .survived = survived(track)};
    if (track.context.position > 0 && track.context.position != track.line.position && !signature.fix.empty()) {
      failure.evidence.push_back(track.context.evidence());
    }
    if (!failure.rank && names_an_exception({track.line.text})) failure.rank = track.line.traceback_rank;
    const auto dead = std::ranges::find(tracks_, kDeadRank, [](const Track& one) { return one.signature->id; });
    if (!failure.rank && track.role() == Role::Signal && dead != tracks_.end()) {
      failure.rank = dead->line.rank();
      failure.evidence.push_back(dead->line.evidence());
    }
    return failure;
  }

  PatternSet patterns_;
  std::vector<Track> tracks_;
  uint64_t position_ = 0;
  bool harmless_ = false;
  const Stage* stage_ = nullptr;
  Mark stage_first_;
  Mark stage_latest_;
  struct {
    uint64_t until = 0;
    std::optional<int> rank;
    bool open = false;  // its exception is still to come
  } traceback_;
  uint64_t last_serving_ = 0;
  uint64_t follow_on_lines_ = 0;
};

}  // namespace

bool Diagnosis::recognised() const { return !failures.empty() && failures.front().id != kUnknownError; }

Diagnosis diagnose(const std::function<std::string_view()>& read) {
  Examiner examiner;
  LineSplitter splitter([&](const LogLine& line) { examiner.take(line); });
  for (std::string_view bytes; !(bytes = read()).empty();) splitter.feed(bytes);
  splitter.finish();
  return std::move(examiner).conclude();
}

Diagnosis diagnose_file(const std::string& path) {
  const auto unreadable = [&] { return InputError("{} cannot be read: {}.", path, std::strerror(errno)); };
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw unreadable();
  std::string buffer(1 << 16, '\0');
  bool first = true;
  return diagnose([&] {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size < 0) throw unreadable();
    if (std::exchange(first, false) && buffer.starts_with("\x1f\x8b")) {
      throw InputError("{} is compressed with gzip.", path).with_fix("pipe it through zcat to minke doctor --log -");
    }
    return std::string_view(buffer.data(), size);
  });
}

}  // namespace minke::doctor
