#include "native/regex_programs.h"

#include <bit>
#include <cstring>

#include "cpython/sre.h"

namespace pyhook::native::regex {
namespace {

constexpr std::size_t kMostPrograms = 2048;
constexpr std::size_t kSlots = 1024;

// It is never destroyed, since that would happen after Python has ended.
auto& programs() noexcept {
  static auto* const all = new std::unordered_map<PyObject*, Program>;
  return *all;
}

std::array<const Program*, kSlots> recent;

std::size_t slot_of(const PyObject* pattern) noexcept {
  const auto address = std::bit_cast<std::uintptr_t>(pattern);
  return (address >> 4U ^ address >> 14U) % kSlots;
}

// Takes the fields of the nodes, the tables, the entry, the table for a search, and the two flags.
void load(Program& program, PyObject* const* parts) noexcept {
  std::vector<std::array<Word, 7>> rows(Py_SIZE(parts[0]) / sizeof(rows[0]));
  std::memcpy(rows.data(), PyBytes_AS_STRING(parts[0]), Py_SIZE(parts[0]));
  program.tables = Ref::borrow(parts[1]);
  const auto table = [parts](Word index) {
    return reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(parts[1])) + index * kTableSize;
  };
  program.nodes.resize(rows.size());
  const Node* const nodes = program.nodes.data();
  std::ranges::transform(rows, program.nodes.begin(), [&](const auto& row) {
    const auto [kind, next, other, set, ahead, low, high] = row;
    return Node{
        static_cast<Kind>(kind), nodes + next, nodes + other, table(set), table(ahead), low, high};
  });
  program.entry = nodes + PyLong_AsLong(parts[2]);
  program.first = table(PyLong_AsLong(parts[3]));
  program.is_for_bytes = parts[4] == Py_True;
  program.is_ascii = parts[5] == Py_True;
}

}  // namespace

const Program* find_program(PyObject* pattern) noexcept {
  const Program*& cached = recent[slot_of(pattern)];
  if (cached != nullptr && cached->pattern.get() == pattern) [[likely]] {
    return cached;
  }
  const auto found = programs().find(pattern);
  return found != programs().end() ? cached = &found->second : nullptr;
}

bool note_pattern(Run& run, PyObject* pattern) noexcept {
  // Patterns that share a count are only translated sooner.
  constexpr int kUses = 4;
  static std::array<std::uint8_t, kSlots> uses;
  if (++uses[slot_of(pattern)] % kUses != 0 || !run.may_compile()) {
    return true;
  }
  const Ref answer = run.ask("regex", "(O)", pattern);
  if (!answer) {
    return false;
  }
  if (programs().size() >= kMostPrograms) {
    recent.fill(nullptr);
    const auto dropped = std::exchange(programs(), {});  // A weak reference's callback may run.
  }
  if (Program& program = programs()[pattern]; !program.pattern) {
    program.pattern = Ref::borrow(pattern);
    if (answer.get() != Py_None) {
      load(program, PySequence_Fast_ITEMS(answer.get()));
    }
  }
  return true;
}

PyObject* pattern_code(PyObject* /*module*/, PyObject* pattern) noexcept {
  const std::span code = reinterpret_cast<cpython::Pattern*>(pattern)->code();
  return PyBytes_FromStringAndSize(code.data(), std::ssize(code));
}

}  // namespace pyhook::native::regex
