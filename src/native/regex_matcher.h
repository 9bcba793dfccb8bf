// Runs the program of a regular expression, as frontend/regexes.py has written it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "native/script.h"

namespace pyhook::native::regex {

// A table says yes or no for each character below 256, and then for the end of the text.
inline constexpr unsigned kEnd = 256;
inline constexpr std::size_t kTableSize = kEnd + 1;
inline constexpr std::size_t kMostMarks = 1024;

enum class Kind : std::uint8_t {
  character,
  possessive,
  greedy,
  lazy,
  choice,
  mark,
  reference,
  assertion,
  negative_assertion,
  at_start,
  at_line_start,
  at_end,
  at_last_line_end,
  at_line_end,
  at_boundary,
  off_boundary,
  unsupported,
  assertion_holds,
  matched,
};

struct Node {
  Kind kind;
  const Node* next;
  const Node* other;          // a choice's second way, or what is asserted
  const std::uint8_t* set;    // of the characters that it takes, or of those in words
  const std::uint8_t* ahead;  // what has to come next, if there is to be a match from here
  Word low;                   // or the index of a mark, or how far it looks behind
  Word high;
};

// What to try after a failure. For a mark, this has its old value and the old last group.
struct Retry {
  const Node* node;
  Word at;
  Word limit;
};

struct Goal {
  bool is_whole = false;   // It has to reach the end.
  Word not_empty_at = -1;  // A match may not end here.
};

// It gives up on a character that the tables lack, on an unsupported operation, and on long work
// once the evaluator is wanted.
template <class Char>
class Matcher {
 public:
  Matcher(std::span<const Char> text, std::span<Word> marks, std::span<Retry> stack,
          const volatile std::uint8_t* breaker, bool is_ascii_pattern) noexcept
      : text_(text.data()),
        end_(std::ssize(text)),
        marks_(marks),
        top_(stack.data()),
        ceiling_(stack.data() + stack.size()),
        breaker_(breaker),
        is_ascii_pattern_(is_ascii_pattern) {}

  // The first two marks get the span of the match.
  bool match(const Node* entry, Word at, Goal goal) noexcept {
    if (entry->ahead[peek(at)] == 0) {
      return false;
    }
    std::ranges::fill(marks_, -1);
    return attempt(entry, at, goal);
  }

  // A match may begin only at a character that is in the table.
  bool search(const Node* entry, const std::uint8_t* first, Word from, Goal goal) noexcept {
    std::ranges::fill(marks_, -1);
    const Word last = entry->kind == Kind::at_start ? from : end_;
    for (Word at = from; at <= last && !has_given_up_; ++at) {
      if (first[peek(at)] != 0 && attempt(entry, at, goal)) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool has_given_up() const noexcept { return has_given_up_; }
  [[nodiscard]] Word last_group() const noexcept { return last_group_; }

 private:
  static constexpr Word kPatience = 200'000;

  [[gnu::always_inline]] unsigned peek(Word at) noexcept {
    if (at == end_) {
      return kEnd;
    }
    return sizeof(Char) > 1 && text_[at] >= kEnd ? stand_in_for(text_[at]) : text_[at];
  }

  // A pattern that names no character past ASCII tells the others apart only by their categories.
  unsigned stand_in_for(Py_UCS4 wide) noexcept {
    constexpr unsigned kSpace = 0xA0;
    constexpr unsigned kLetter = 0xE9;
    constexpr unsigned kSign = 0xA1;
    // The other case of each of these is in ASCII.
    constexpr std::array<Py_UCS4, 4> kFolded{0x130, 0x131, 0x17F, 0x212A};
    const bool is_letter = is_ascii_pattern_ && Py_UNICODE_ISALPHA(wide) != 0;
    if (!is_ascii_pattern_ ||
        (is_letter ? std::ranges::count(kFolded, wide) != 0 : Py_UNICODE_ISALNUM(wide))) {
      has_given_up_ = true;
      return kEnd;
    }
    return is_letter ? kLetter : Py_UNICODE_ISSPACE(wide) != 0 ? kSpace : kSign;
  }

  [[gnu::always_inline]] bool push(const Node* node, Word at, Word limit) noexcept {
    if (top_ == ceiling_) [[unlikely]] {
      has_given_up_ = true;
      return false;
    }
    *top_++ = {node, at, limit};
    return true;
  }

  // A failure has put all marks back.
  bool attempt(const Node* entry, Word at, Goal goal) noexcept {
    goal_ = goal;
    last_group_ = -1;
    marks_[0] = at;
    marks_[1] = run(entry, at);
    return marks_[1] >= 0 && !has_given_up_;
  }

  [[gnu::always_inline]] Word limit_of(const Node* node, Word at) const noexcept {
    return std::min(end_, at + node->high);
  }

  [[gnu::always_inline]] Word skip(const std::uint8_t* set, Word at, Word limit) noexcept {
    const Word from = at;
    while (at < limit && set[peek(at)] != 0) {
      ++at;
    }
    patience_ -= at - from;
    return at;
  }

  // These two move to the next place at which the rest may match, and leave a way to the others.
  [[gnu::always_inline]] bool give_back(const Node* node, Word& at, Word least) noexcept {
    while (at >= least && node->next->ahead[peek(at)] == 0) {
      --at;
    }
    return at == least || (at > least && push(node, at - 1, least));
  }

  [[gnu::always_inline]] bool take_more(const Node* node, Word& at, Word limit) noexcept {
    for (;; ++at, --patience_) {
      const unsigned character = peek(at);
      const bool has_more = at < limit && node->set[character] != 0;
      if (node->next->ahead[character] != 0) {
        return !has_more || push(node, at + 1, limit);
      }
      if (!has_more) {
        return false;
      }
    }
  }

  bool repeats_group(const Node* node, Word& at) noexcept {
    const Word start = marks_[node->low];
    const Word size = marks_[node->low + 1] - start;
    if (start < 0 || size < 0 || size > end_ - at) {
      return false;
    }
    patience_ -= size;
    at += size;
    return std::equal(text_ + start, text_ + start + size, text_ + at - size);
  }

  bool is_at_boundary(const Node* node, Word at) noexcept {
    has_given_up_ |= end_ == 0;  // Versions of CPython differ there.
    return (at != 0 && node->set[peek(at - 1)] != 0) != (node->set[peek(at)] != 0);
  }

  // Gives where the match ends, or -1.
  // NOLINTNEXTLINE(misc-no-recursion, readability-function-cognitive-complexity)
  Word run(const Node* node, Word at) noexcept {
    Retry* const bottom = top_;
    for (;;) {
      bool holds = true;
      switch (node->kind) {
        case Kind::character:
          holds = node->set[peek(at++)] != 0;
          break;
        case Kind::possessive: {
          const Word least = at + node->low;
          at = skip(node->set, at, limit_of(node, at));
          holds = at >= least;
          break;
        }
        case Kind::greedy: {
          const Word least = at + node->low;
          at = skip(node->set, at, limit_of(node, at));
          holds = give_back(node, at, least);
          break;
        }
        case Kind::lazy: {
          const Word limit = limit_of(node, at);
          const Word least = at + node->low;
          at = skip(node->set, at, std::min(least, limit));
          holds = at == least && take_more(node, at, limit);
          break;
        }
        case Kind::choice: {
          const unsigned character = peek(at);
          while (node->kind == Kind::choice && node->next->ahead[character] == 0) {
            node = node->other;
          }
          if (node->kind != Kind::choice) {
            continue;
          }
          holds = node->other->ahead[character] == 0 || push(node, at, 0);
          break;
        }
        case Kind::mark:
          holds = push(node, marks_[node->low], last_group_);
          marks_[node->low] = at;
          last_group_ = node->low % 2 != 0 ? node->low / 2 : last_group_;
          break;
        case Kind::reference:
          holds = repeats_group(node, at);
          break;
        case Kind::assertion:
        case Kind::negative_assertion:
          holds = (at >= node->low && node->other->ahead[peek(at - node->low)] != 0 &&
                   run(node->other, at - node->low) >= 0) == (node->kind == Kind::assertion);
          break;
        case Kind::at_start:
          holds = at == 0;
          break;
        case Kind::at_line_start:
          holds = at == 0 || text_[at - 1] == '\n';
          break;
        case Kind::at_end:
          holds = at == end_;
          break;
        case Kind::at_last_line_end:
          holds = at == end_ || (at + 1 == end_ && text_[at] == '\n');
          break;
        case Kind::at_line_end:
          holds = at == end_ || text_[at] == '\n';
          break;
        case Kind::at_boundary:
        case Kind::off_boundary:
          holds = is_at_boundary(node, at) == (node->kind == Kind::at_boundary);
          break;
        case Kind::unsupported:
          has_given_up_ = true;
          holds = false;
          break;
        case Kind::matched:
          holds = (at == end_ || !goal_.is_whole) && at != goal_.not_empty_at;
          [[fallthrough]];
        case Kind::assertion_holds:
          if (holds) {
            top_ = bottom;
            return at;
          }
      }
      node = holds ? node->next : retry(bottom, at);
      if (node == nullptr) {
        top_ = bottom;
        return -1;
      }
    }
  }

  // Gives the node at which to go on, or null.
  [[gnu::always_inline]] const Node* retry(const Retry* bottom, Word& at) noexcept {
    if (--patience_ < 0) [[unlikely]] {
      patience_ = kPatience;
      has_given_up_ |= *breaker_ != 0;
    }
    while (top_ != bottom && !has_given_up_) {
      const Retry last = *--top_;
      at = last.at;
      if (last.node->kind == Kind::mark) {
        marks_[last.node->low] = last.at;
        last_group_ = last.limit;
      } else if (last.node->kind == Kind::choice) {
        return last.node->other;
      } else if (last.node->kind == Kind::greedy ? give_back(last.node, at, last.limit)
                                                 : take_more(last.node, at, last.limit)) {
        return last.node->next;
      }
    }
    return nullptr;
  }

  const Char* text_;
  Word end_;
  std::span<Word> marks_;
  Retry* top_;
  Retry* ceiling_;
  const volatile std::uint8_t* breaker_;
  bool is_ascii_pattern_;
  Goal goal_;
  Word last_group_ = -1;
  Word patience_ = kPatience;
  bool has_given_up_ = false;
};

}  // namespace pyhook::native::regex
