// Finds two neighbours in the sorted order of an array, in about one pass and with no full copy.
#include <cmath>
#include <limits>
#include <memory>

#include "native/contention.h"

namespace pyhook::native {
namespace {

using Bounds = std::pair<double, double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Bounds kAll{-kInfinity, kInfinity};

bool has_nan(std::span<const double> items) noexcept {
  return std::ranges::any_of(items, [](double each) { return std::isnan(each); });
}

// Values between which that rank is very likely to lie, going by a sample.
Bounds estimate(std::span<const double> items, Word rank, double* room) noexcept {
  constexpr Word kFew = 2000;
  const Word count = std::ssize(items);
  if (count < kFew) {
    return kAll;
  }
  const auto size = static_cast<Word>(std::pow(count, 2.0 / 3)) / 2;
  const Word spacing = count / size;
  // Even steps could keep to one column of an image.
  std::uint64_t noise = 0;
  for (Word index = 0; index < size; ++index) {
    noise = noise * 6364136223846793005U + 1442695040888963407U;
    room[index] = items[index * count / size + static_cast<Word>(noise >> 33U) % spacing];
  }
  if (has_nan(std::span(room, size))) {
    return kAll;
  }
  const auto margin = static_cast<Word>(2 * std::sqrt(size));  // four standard deviations
  const auto at = [=](Word place) {
    if (place < 0 || place >= size) {
      return place < 0 ? -kInfinity : kInfinity;
    }
    std::nth_element(room, room + place, room + size);
    return room[place];
  };
  const Word middle = rank * size / count;
  return {at(middle - margin), at(middle + margin)};
}

// False if a NaN or the sign of a zero would decide.
bool select(std::span<const double> items, Word rank, double* room, double* found) noexcept {
  const Word next = std::min(rank + 1, std::ssize(items) - 1);
  Word below = 0;
  Word kept = 0;
  bool are_equal = false;
  for (const auto& [low, high] : {estimate(items, rank, room), kAll}) {
    below = kept = 0;
    are_equal = low == high;
    for (const double each : items) {
      const auto is_low = static_cast<Word>(each < low);
      room[kept] = each;
      below += is_low;
      kept += 1 - is_low - static_cast<Word>(each > high);
    }
    if (below <= rank && next < below + kept) {
      break;
    }
  }
  const std::span near(room, kept);
  if (has_nan(near)) {
    return false;
  }
  const auto place = near.begin() + (rank - below);
  if (!are_equal) {
    std::nth_element(near.begin(), place, near.end());
  }
  found[0] = *place;
  found[1] = next > rank && !are_equal ? *std::min_element(place + 1, near.end()) : *place;
  const auto is_minus_zero = [](double each) { return each == 0 && std::signbit(each); };
  return (found[0] != 0 && found[1] != 0) || std::ranges::none_of(near, is_minus_zero);
}

// Stores the item of that rank, and the next or else the same. Zero if NumPy has to do it, and
// negative if it has to make way for other threads.
Word select_pair(Run* run, GilUse use, const double* items, Word count, Word rank,
                 double* found) noexcept {
  constexpr Word kLong = 30'000;  // elements
  // Most of it is never touched.
  const std::unique_ptr<double[]> room(new (std::nothrow) double[count]);  // NOLINT(*-c-arrays)
  bool is_sure = false;
  const bool has_run = run_operation(*run, use, count >= kLong, [&] {
    is_sure = room && select(std::span(items, count), rank, room.get(), found);
  });
  return has_run ? static_cast<Word>(is_sure) : -1;
}

const Routines kRoutines{symbol("select_pair", select_pair)};

}  // namespace
}  // namespace pyhook::native
