// Foretells from the samples whether compiling would gain much.
#pragma once

#include <algorithm>

namespace pyhook {

// Code gains if a few functions take the time, and if they spend it on instructions, not in C.
class Promise {
 public:
  struct Sample {
    bool is_familiar;  // Its function was also seen lately.
    bool is_first;     // Its function has never been seen.
    bool is_between_instructions;
    bool is_prompt;  // The thread soon let go of the GIL, so it was in no long call of C.
  };

  void add(Sample sample, double seconds) noexcept {
    constexpr double kShortMemory = 48;  // samples
    constexpr double kLongMemory = 384;
    const double score = (sample.is_familiar ? 1 : 0) + (sample.is_between_instructions ? 0.4 : 0);
    const double narrow = sample.is_familiar && sample.is_prompt ? 1 : 0;
    ++samples_;
    lately_ += (score - lately_) / std::min(samples_, kShortMemory);
    usually_ += (score - usually_) / std::min(samples_, kLongMemory);
    narrowness_ += (narrow - narrowness_) / std::min(samples_, kShortMemory);
    streak_ = std::clamp(streak_ + (value() > 0 ? seconds : -2 * seconds), 0.0, 2 * kLongStreak);
    seconds_ += seconds;
    constexpr double kMostNovelty = 0.1;
    novelty_ += ((sample.is_first ? 1 : 0) - novelty_) / std::min(samples_, kShortMemory);
    const bool is_repeated = novelty_ < kMostNovelty && sample.is_prompt;
    repeated_ = std::clamp(repeated_ + (is_repeated ? seconds : -seconds), 0.0, kLongStreak);
    is_repetitive_ = repeated_ >= kLongStreak || (is_repetitive_ && repeated_ > 0);
  }

  // From 0 to 1. Templating and test runners score below 1, and numerical loops above 1.2.
  [[nodiscard]] double value() const noexcept {
    // Short calls of C may have typed forms, and for a few functions that is cheap to find out.
    const double for_few = std::min((narrowness_ - 0.85) / 0.1, 0.5);
    return std::clamp(std::max({(lately_ - 1.15) / 0.1, (usually_ - 1) / 0.15, for_few}), 0.0, 1.0);
  }

  // Such code, as while a package is imported, is not worth many samples.
  [[nodiscard]] bool is_flat() const noexcept {
    return samples_ > 24 && lately_ < 0.8 && !is_repetitive();
  }

  // Whether the same functions have come again for seconds, however many they are. Most such code
  // gains in the end, but only once nearly all of it is compiled.
  [[nodiscard]] bool is_repetitive() const noexcept { return is_repetitive_; }

  // A phase that is short beside the run so far will probably end before a compile has paid.
  [[nodiscard]] bool has_lasted() const noexcept {
    return is_repetitive() || (value() > 0 && streak_ >= std::min(seconds_ / 4, kLongStreak));
  }

 private:
  static constexpr double kLongStreak = 2;

  double samples_ = 0;
  double lately_ = 0;
  double usually_ = 0;
  double narrowness_ = 0;
  double novelty_ = 0;
  double streak_ = 0;  // seconds, as are the rest
  double repeated_ = 0;
  double seconds_ = 0;
  bool is_repetitive_ = false;
};

}  // namespace pyhook
