// Runs the first turns of a loop on several threads, if they are independent.
//
// A piece saves the memory that it may write. If one of its checks fails, it and all later pieces
// put that back, and the loop itself goes on from there. The caller keeps the GIL throughout.
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>

#include "native/objects.h"
#include "native/stretches.h"
#include "native/tiles.h"
#include "native/workers.h"

namespace pyhook::native {
namespace {

using Clock = std::chrono::steady_clock;

// In nanoseconds.
constexpr double kSample = 20e3;  // that has to be timed before the rest is estimated
constexpr double kWorthSharing = 300e3;
constexpr double kShortPiece = 50e3;
constexpr double kLongPiece = 1e6;
constexpr double kPerByte = 0.25;  // of a turn's stores. A quicker turn is bound by memory.

constexpr Word kPiecesPerThread = 16;                // in one round
constexpr Word kUsualBackup = 256 * Word{1024};      // bytes for a piece
constexpr Word kLargestBackup = 256 * kUsualBackup;  // and for a round
constexpr Word kRest = 256;                          // entries
constexpr Word kShortRest = 4;

// pyhook/backends/native/parallel_loops.py has these, and makes each site.
// NOLINTNEXTLINE(performance-enum-size)
enum class Verdict : Word { none, shared, brief, light, dependent, reachable, failed };

struct Site {
  // It gives null if a check has failed. pyhook/backends/native/passes/parallel.py has the rest.
  void* (*code)(Run* run, const Word* shared, Word* inputs);
  Verdict verdict;
  Word rest;        // how often it is still to be passed over,
  Word rest_count;  // if it has at most about as many turns as this
  double turn;      // the time of one, or zero
};

// Gives the turns that have been made.
Word pass_over(Site& site, Verdict reason) noexcept {
  site.verdict = reason;
  site.rest = kRest;
  site.turn = 0;
  return 0;
}

// The bytes that one load or store may come to in the first turn.
struct Footprint {
  [[nodiscard]] Extent over(Word first, Word last) const noexcept {
    Extent extent;
    extent.low = low + stride * (stride < 0 ? last - 1 : first);
    extent.high = high + stride * (stride < 0 ? first : last - 1);
    return extent;
  }

  NumPyArray* array;
  Word low;
  Word high;
  Word stride;
  Word is_written;
};

// Gives the bounds of one that has none. False if its addresses could wrap around.
bool complete(Footprint& each, Word count) noexcept {
  constexpr Word kFar = 1ULL << 60U;
  if (each.low == 0 && each.high == 0 && each.array != nullptr) {
    const Extent whole(*each.array);
    each = {each.array, whole.low, whole.high, 0, 0};
  }
  const auto is_near = [](Word value, Word limit) { return -limit < value && value < limit; };
  return is_near(each.low, kFar) && is_near(each.high, kFar) && is_near(each.stride, kFar / count);
}

bool are_independent(std::span<const Footprint> all, Word count) noexcept {
  const auto agree = [count](const Footprint& one, const Footprint& other) {
    const Word width = std::max(one.high, other.high) - std::min(one.low, other.low);
    return !one.over(0, count).overlaps(other.over(0, count)) ||
           (one.stride == other.stride && width <= std::abs(one.stride));
  };
  return std::ranges::all_of(all, [&](const Footprint& one) {
    return one.is_written == 0 ||
           std::ranges::all_of(all, [&](const Footprint& other) { return agree(one, other); });
  });
}

// Some turns that follow each other.
struct Piece {
  // Calls `visit` with each range of bytes that it may write.
  template <class Visitor>
  void each_range(std::span<const Footprint> written, const Visitor& visit) const noexcept {
    for (const Footprint& each : written) {
      const Extent reach = each.over(words[0], words[1]);
      const Extent whole(*each.array);
      const Word low = std::max(reach.low, whole.low);
      visit(std::bit_cast<char*>(low), std::max<Word>(std::min(reach.high, whole.high) - low, 0));
    }
  }

  std::vector<Word> words;  // the inputs of the loop's function
  std::vector<char> backup;
};

class Team {
 public:
  Team(Run& run, Site& site, const Word* shared, std::span<Word> variables) noexcept
      : run_(run), site_(site), shared_(shared), variables_(variables) {}

  // False if the stores could not be taken back without another thread or process noticing.
  bool take_stores(std::span<const Footprint> all, Word count) noexcept {
    for (const Footprint& each : all) {
      if (each.is_written == 0) {
        continue;
      }
      if (!is_exclusive(run_, *each.array)) {
        return false;
      }
      const auto same = std::ranges::find_if(written_, [&](const Footprint& other) {
        return other.array == each.array && other.over(0, count).overlaps(each.over(0, count));
      });
      if (same == written_.end()) {
        written_.push_back(each);
        bytes_ += std::abs(each.stride);
      } else {
        same->low = std::min(same->low, each.low);
        same->high = std::max(same->high, each.high);
      }
    }
    return true;
  }

  // Gives the turns that it has made.
  Word run(Word count, Word threads) noexcept {
    const Clock::time_point start = Clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
    };
    if (bytes_ > kLargestBackup / threads) {
      return pass_over(site_, Verdict::light);
    }
    bool is_going = true;
    for (Word turns = 1; is_going && site_.turn == 0 && done_ < count; turns *= 2) {
      is_going = round(std::min(done_ + turns, count), std::min(turns, most_turns()), 1);
      site_.turn = elapsed() < kSample || done_ == 0 ? 0 : busy_ / static_cast<double>(done_);
    }
    const Word sampled = done_;
    while (is_going && done_ < count && !is_light()) {
      const double left = site_.turn * static_cast<double>(count - done_);
      if (done_ == sampled && left < kWorthSharing) {
        break;
      }
      const Word pieces = std::min(kPiecesPerThread * threads, kLargestBackup / bytes_);
      const double time = std::clamp(left / static_cast<double>(pieces), kShortPiece, kLongPiece);
      const Word turns = std::min(static_cast<Word>(time / site_.turn) + 1, most_turns());
      const Word before = done_;
      busy_ = 0;
      is_going = round(std::min(done_ + pieces * turns, count), turns, threads);
      site_.turn = is_going ? busy_ / static_cast<double>(done_ - before) : site_.turn;
    }
    if (done_ > sampled && (is_going || elapsed() > 8 * kLongPiece)) {
      site_.verdict = Verdict::shared;
    } else if (is_going) {
      pass_over(site_, done_ < count && is_light() ? Verdict::light : Verdict::brief);
    } else if (*run_.breaker == 0) {
      pass_over(site_, Verdict::failed);
    } else if (done_ == sampled) {
      site_.rest = kShortRest;  // Otherwise signals that come often could undo each attempt.
    }
    return done_;
  }

 private:
  [[nodiscard]] bool is_light() const noexcept {
    return site_.turn <= kPerByte * static_cast<double>(bytes_);
  }
  [[nodiscard]] Word most_turns() const noexcept { return kUsualBackup / bytes_ + 1; }

  bool run_piece(Piece& piece) noexcept {
    piece.each_range(written_, [&](const char* data, Word size) {
      piece.backup.insert(piece.backup.end(), data, data + size);
    });
    // Its checks see a run of their own, in which a float error can always wait.
    Run own(*run_.kernel, run_.thread);
    Stretch stretch{};
    own.breaker = run_.breaker;
    own.stretch = &stretch;
    const Clock::time_point start = Clock::now();
    const bool is_done = site_.code(&own, shared_, piece.words.data()) != nullptr;
    busy_ += std::chrono::duration<double, std::nano>(Clock::now() - start).count();
    return is_done;
  }

  // Goes on to this turn, in pieces of that many. False if it has had to stop.
  bool round(Word end, Word turns, Word threads) noexcept {
    const Word count = (end - done_ + turns - 1) / turns;
    pieces_.resize(std::max<std::size_t>(count, pieces_.size()));
    std::atomic<Word> first_failure = count;
    run_pieces(count, threads, [&](Word index) {
      Piece& piece = pieces_[index];
      piece.backup.clear();
      piece.words.resize(2 + 2 * variables_.size());
      piece.words[0] = done_ + index * turns;
      piece.words[1] = std::min(piece.words[0] + turns, end);
      if (index < first_failure && !run_piece(piece)) {
        for (Word first = first_failure;
             index < first && !first_failure.compare_exchange_weak(first, index);) {
        }
      }
      return 0U;
    });
    for (Word index = 0; index < count; ++index) {
      if (index < first_failure) {
        commit(pieces_[index]);
      } else {
        undo(pieces_[index]);
      }
    }
    return first_failure == count && *run_.breaker == 0;
  }

  void commit(const Piece& piece) noexcept {
    done_ = piece.words[1];
    for (std::size_t each = 0; each < variables_.size(); ++each) {
      variables_[each] =
          piece.words[2 + 2 * each] != 0 ? piece.words[3 + 2 * each] : variables_[each];
    }
  }

  void undo(const Piece& piece) const noexcept {
    if (const char* saved = piece.backup.data(); !piece.backup.empty()) {
      piece.each_range(written_, [&](char* data, Word size) {
        std::memcpy(data, std::exchange(saved, saved + size), size);
      });
    }
  }

  Run& run_;
  Site& site_;
  const Word* shared_;
  std::span<Word> variables_;
  std::vector<Footprint> written_;
  std::vector<Piece> pieces_;
  Word bytes_ = 1;  // that one turn may write, and never zero
  Word done_ = 0;
  std::atomic<double> busy_ = 0;  // the time of the pieces
};

[[gnu::noinline]] Word share(Run& run, Site& site, Word count, const Word* shared,
                             std::span<Footprint> footprints, std::span<Word> variables) noexcept {
  const Word threads = thread_limit();
  site.rest = 0;
  site.rest_count = count;
  if (threads == 1) {
    return pass_over(site, Verdict::none);
  }
  if (!std::ranges::all_of(footprints, [=](Footprint& each) { return complete(each, count); }) ||
      !are_independent(footprints, count)) {
    return pass_over(site, Verdict::dependent);
  }
  Team team(run, site, shared, variables);
  return team.take_stores(footprints, count) ? team.run(count, threads)
                                             : pass_over(site, Verdict::reachable);
}

// Gives the number of turns that it has made, and leaves the loop's variables as they did.
Word run_in_parallel(Run* run, Site* site, Word count, const Word* shared, Footprint* footprints,
                     Word words, Word* variables, Word variable_count) noexcept {
  // The program's own threads have the cores while they run such loops.
  if (count < 2 || run->stretch != nullptr || has_company) {
    return 0;
  }
  if (site->rest > 0 && count / 2 <= site->rest_count) {
    --site->rest;
    return 0;
  }
  return share(*run, *site, count, shared, {footprints, words * sizeof(Word) / sizeof(Footprint)},
               std::span(variables, variable_count));
}

const Routines kRoutines{symbol("run_in_parallel", run_in_parallel)};

}  // namespace
}  // namespace pyhook::native
