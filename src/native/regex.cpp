#include "native/regex.h"

#include <string>

#include "cpython/sre.h"
#include "native/objects.h"
#include "native/regex_programs.h"
#include "native/regex_templates.h"
#include "native/texts.h"

namespace pyhook::native::regex {
namespace {

using cpython::part_of_text;

enum class Method : std::uint8_t { match, search, fullmatch, finditer, findall, split, sub };

struct Signature {
  const char* name;
  std::array<std::string_view, 3> parameters;
  const PyMethodDef* definition = nullptr;
};
std::array signatures{
    Signature{"match", {"string", "pos", "endpos"}},
    Signature{"search", {"string", "pos", "endpos"}},
    Signature{"fullmatch", {"string", "pos", "endpos"}},
    Signature{"finditer", {"string", "pos", "endpos"}},
    Signature{"findall", {"string", "pos", "endpos"}},
    Signature{"split", {"string", "maxsplit"}},
    Signature{"sub", {"repl", "string", "count"}},
};

struct Request {
  Method method{};
  PyObject* pattern = nullptr;
  PyObject* subject = nullptr;
  PyObject* replacement = nullptr;
  Word from = 0;
  Word passed = 0;  // A search starts here, if that is later.
  bool must_advance = false;
  Word to = PY_SSIZE_T_MAX;
  Word most = 0;  // matches, unless it is zero
};

bool read_number(PyObject* object, Word& value) noexcept {
  int overflow = 0;
  if (!cpython::read_small(object, value) && PyLong_Check(object)) {
    value = PyLong_AsLongLongAndOverflow(object, &overflow);
  }
  return PyLong_Check(object) && overflow == 0;
}

// Keywords have to come in the order of the parameters.
bool are_in_order(PyObject* names, std::span<const std::string_view> last) noexcept {
  return std::ranges::equal(cpython::elements_of(names), last, [](PyObject* name, auto wanted) {
    // NOLINTNEXTLINE(*-stringview-data-usage): it is a whole string.
    return PyUnicode_CompareWithASCIIString(name, wanted.data()) == 0;
  });
}

bool is_fit_replacement(const Request& request) noexcept {
  PyObject* const given = request.replacement;
  if (Py_TYPE(given) != (PyUnicode_Check(request.subject) ? &PyUnicode_Type : &PyBytes_Type)) {
    return false;
  }
  const Word groups = reinterpret_cast<cpython::Pattern*>(request.pattern)->groups;
  return is_literal(given) || all_parts_of_template(given, [groups](const TemplatePart& part) {
           return part.group <= groups;
         });
}

// The matcher cannot call it, and so answers only if nothing matches.
bool is_callback(PyObject* replacement) noexcept {
  return PyFunction_Check(replacement) || PyMethod_Check(replacement);
}

[[gnu::always_inline]] inline bool parse(const Call& call, Request& request) noexcept {
  std::span given = call.all();
  const PyMethodDef* definition = nullptr;
  if (!Py_IS_TYPE(call.callable, &PyMethodDescr_Type)) {
    definition = reinterpret_cast<PyCFunctionObject*>(call.callable)->m_ml;
    request.pattern = reinterpret_cast<PyCFunctionObject*>(call.callable)->m_self;
  } else if (call.count != 0 && Py_IS_TYPE(given[0], pattern_type)) {
    definition = reinterpret_cast<PyMethodDescrObject*>(call.callable)->d_method;
    request.pattern = given[0];
    given = given.subspan(1);
  }
  const auto* const found = std::ranges::find(signatures, definition, &Signature::definition);
  if (found == signatures.end()) {
    return false;
  }
  request.method = static_cast<Method>(found - signatures.begin());
  const std::size_t place = request.method == Method::sub ? 1 : 0;  // of the subject
  const std::span parameters = std::span(found->parameters);
  if (given.size() <= place || given.size() > (request.method == Method::split ? 2 : 3) ||
      (call.names != nullptr &&
       !are_in_order(call.names, parameters.first(given.size()).last(Py_SIZE(call.names))))) {
    return false;
  }
  request.subject = given[place];
  request.replacement = given[0];
  const bool counts = request.method >= Method::split;
  const std::span numbers = given.subspan(place + 1);
  return cpython::is_text(request.subject) &&
         (numbers.empty() || read_number(numbers[0], counts ? request.most : request.from)) &&
         (numbers.size() < 2 || read_number(numbers[1], request.to)) && request.most >= 0 &&
         (place == 0 || is_callback(request.replacement) || is_fit_replacement(request));
}

// A backtracking matcher can leave a group's start after its end, for which `re` raises.
bool are_ordered(std::span<const Word> marks) noexcept {
  for (std::size_t index = 2; index < marks.size(); index += 2) {
    if (marks[index] > marks[index + 1] || (marks[index] < 0) != (marks[index + 1] < 0)) {
      return false;
    }
  }
  return true;
}

PyObject* make_match(const Request& request, std::span<const Word> marks, Word last) noexcept {
  auto* const match = PyObject_GC_NewVar(cpython::Match, match_type, std::ssize(marks));
  if (match != nullptr) {
    *match = {
        match->head,  Ref::borrow(request.subject).release(),
        nullptr,      reinterpret_cast<cpython::Pattern*>(Ref::borrow(request.pattern).release()),
        request.from, request.to,
        last,         std::ssize(marks) / 2};
    std::ranges::copy(marks, match->marks().begin());
    PyObject_GC_Track(match);
  }
  return reinterpret_cast<PyObject*>(match);
}

bool append(PyObject* list, PyObject* owned) noexcept {
  const Ref item = Ref::steal(owned);
  return item && PyList_Append(list, item.get()) == 0;
}

// What `findall` lists for a match. A group that is not in it is empty.
PyObject* found_item(PyObject* subject, std::span<const Word> marks) noexcept {
  const auto part = [&](std::size_t mark) {
    return part_of_text(subject, std::max<Word>(marks[mark], 0),
                        std::max<Word>(marks[mark + 1], 0));
  };
  if (marks.size() <= 4) {
    return part(marks.size() - 2);
  }
  Ref tuple = Ref::steal(PyTuple_New(std::ssize(marks) / 2 - 1));
  for (std::size_t mark = 2; tuple && mark < marks.size(); mark += 2) {
    PyObject* const item = cpython::elements_of(tuple.get())[mark / 2 - 1] = part(mark);
    tuple = item != nullptr ? tuple : Ref();
  }
  return tuple.release();
}

bool add_replacement(const Request& request, PyObject* list, std::span<const Word> marks) noexcept {
  if (is_literal(request.replacement)) {
    return PyList_Append(list, request.replacement) == 0;
  }
  return all_parts_of_template(request.replacement, [&](const TemplatePart& part) {
    if (part.group < 0) {
      return append(list, text_of(part.text));
    }
    const std::span span = marks.subspan(2 * part.group);
    return span[0] < 0 || append(list, part_of_text(request.subject, span[0], span[1]));
  });
}

// Adds what the method makes of a match, and of the text from `rest` up to it.
bool add_parts(const Request& request, PyObject* list, Word rest,
               std::span<const Word> marks) noexcept {
  if (request.method == Method::findall) {
    return append(list, found_item(request.subject, marks));
  }
  bool is_added = append(list, part_of_text(request.subject, rest, marks[0]));
  if (request.method == Method::sub) {
    return is_added && !is_callback(request.replacement) && add_replacement(request, list, marks);
  }
  for (std::size_t mark = 2; is_added && mark < marks.size(); mark += 2) {
    is_added =
        append(list, marks[mark] < 0 ? Ref::borrow(Py_None).release()
                                     : part_of_text(request.subject, marks[mark], marks[mark + 1]));
  }
  return is_added;
}

// Unlike `bytes.join`, this never lets go of the GIL.
PyObject* join(PyObject* list) noexcept {
  const std::span parts = items_of(list);
  if (PyUnicode_CheckExact(parts[0])) {
    return cpython::join_strings(parts);
  }
  std::string whole;
  for (PyObject* const part : parts) {
    whole.append(PyBytes_AS_STRING(part), Py_SIZE(part));
  }
  return PyBytes_FromStringAndSize(whole.data(), std::ssize(whole));
}

template <class Char>
PyObject* for_all_matches(const Request& request, const Program& program, Matcher<Char>& matcher,
                          std::span<const Word> marks) noexcept {
  Ref list = Ref::steal(PyList_New(0));
  Word rest = request.from;
  Word count = 0;
  for (Goal goal; list && (request.most == 0 || count < request.most) &&
                  matcher.search(program.entry, program.first, rest, goal);
       ++count) {
    list = are_ordered(marks) && add_parts(request, list.get(), rest, marks) ? list : Ref();
    rest = marks[1];
    goal.not_empty_at = marks[0] == rest ? rest : -1;
  }
  if (!list || matcher.has_given_up() ||
      (request.method != Method::findall &&
       !append(list.get(), part_of_text(request.subject, rest, request.to)))) {
    return nullptr;
  }
  return request.method != Method::sub ? list.release()
         : count == 0                  ? Ref::borrow(items_of(list.get()).front()).release()
                                       : join(list.get());
}

template <class Char>
PyObject* answer_on(Run& run, const Request& request, const Program& program,
                    const void* text) noexcept {
  // No Python runs while these are in use. Pages of them that are never touched cost nothing.
  constexpr std::size_t kMostRetries = 1U << 16U;
  static std::array<Retry, kMostRetries> stack;
  static std::array<Word, kMostMarks> all_marks;
  const Word groups = reinterpret_cast<cpython::Pattern*>(request.pattern)->groups + 1;
  const std::span marks = std::span(all_marks).first(2 * groups);
  Matcher<Char> matcher({static_cast<const Char*>(text), static_cast<std::size_t>(request.to)},
                        marks, stack, cpython::eval_breaker(run.thread), program.is_ascii);
  if (request.method >= Method::findall) {
    const Allocating allocating(&run);
    return or_clear(for_all_matches(request, program, matcher, marks));
  }
  const Word start = std::max(request.from, request.passed);
  const bool is_found =
      request.method == Method::search
          ? matcher.search(program.entry, program.first, start,
                           {.not_empty_at = request.must_advance ? start : -1})
          : matcher.match(program.entry, request.from, {request.method == Method::fullmatch});
  if (!is_found) {
    return matcher.has_given_up() ? nullptr : Ref::borrow(Py_None).release();
  }
  const Allocating allocating(&run);
  return are_ordered(marks) ? or_clear(make_match(request, marks, matcher.last_group())) : nullptr;
}

// Null, with no error, for what is left to `re`.
PyObject* answer(Run& run, Request& request, const Program& program) noexcept {
  PyObject* const subject = request.subject;
  const bool is_bytes = PyBytes_CheckExact(subject);
  const Word size = is_bytes ? Py_SIZE(subject) : PyUnicode_GET_LENGTH(subject);
  request.from = std::clamp<Word>(request.from, 0, size);
  request.to = std::clamp<Word>(request.to, 0, size);
  if (program.entry == nullptr || is_bytes != program.is_for_bytes || request.from > request.to) {
    return nullptr;
  }
  const void* const text = is_bytes ? PyBytes_AS_STRING(subject) : PyUnicode_DATA(subject);
  const int width = is_bytes ? 1 : PyUnicode_KIND(subject);
  return width == 1   ? answer_on<Py_UCS1>(run, request, program, text)
         : width == 2 ? answer_on<Py_UCS2>(run, request, program, text)
                      : answer_on<Py_UCS4>(run, request, program, text);
}

// `finditer` gives `re`'s own iterator, so that an exit can go on with it.
PyObject* answer(Run& run, const Call& call, Request& request, const Program& program) noexcept {
  if (request.method != Method::finditer) [[likely]] {
    return answer(run, request, program);
  }
  const Allocating allocating(&run);
  return program.entry != nullptr
             ? or_clear(PyObject_Vectorcall(call.callable, call.arguments, call.count, call.names))
             : nullptr;
}

PyObject* call_pattern(Run* run, PyObject* callable, PyObject* const* arguments, Word count,
                       PyObject* names) noexcept {
  Request request;
  const Call call(callable, arguments, static_cast<std::size_t>(count), names);
  const bool is_parsed = is_method(callable) && parse(call, request);
  const Program* const program = is_parsed ? find_program(request.pattern) : nullptr;
  return program != nullptr ? answer(*run, call, request, *program) : nullptr;
}

// `match` with a position that has no box. A lexer tries many patterns, and most fail at once.
PyObject* match_at(Run* run, PyObject* pattern, PyObject* subject, Word from) noexcept {
  const Program* const program = find_program(pattern);
  if (program == nullptr || program->entry == nullptr) {
    return nullptr;
  }
  if (PyUnicode_CheckExact(subject) && PyUnicode_IS_COMPACT_ASCII(subject) &&
      !program->is_for_bytes && from >= 0 && from < PyUnicode_GET_LENGTH(subject) &&
      program->entry->ahead[PyUnicode_1BYTE_DATA(subject)[from]] == 0) {
    return Ref::borrow(Py_None).release();
  }
  Request request{.method = Method::match, .pattern = pattern, .subject = subject, .from = from};
  return cpython::is_text(subject) ? answer(*run, request, *program) : nullptr;
}

// The same for any bound method of a pattern.
PyObject* call_at(Run* run, PyCFunctionObject* method, PyObject* subject, Word from) noexcept {
  if (method->m_ml == signatures.front().definition) [[likely]] {
    return match_at(run, method->m_self, subject, from);
  }
  const Ref position = Ref::steal(or_clear(cpython::new_int(from)));
  const std::array arguments{subject, position.get()};
  return position ? call_pattern(run, as_object(method), arguments.data(), 2, nullptr) : nullptr;
}

const Routines kRoutines{symbol("call_pattern", call_pattern), symbol("match_at", match_at),
                         symbol("call_pattern_at", call_at)};

}  // namespace

bool import_types() noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("re"));
  const auto type = [&module](const char* name) {
    return cpython::as_type(module ? PyObject_GetAttrString(module.get(), name) : nullptr);
  };
  pattern_type = type("Pattern");
  match_type = pattern_type != nullptr ? type("Match") : nullptr;
  for (Signature& each : signatures) {
    PyObject* const method = match_type != nullptr
                                 ? cpython::class_lookup(pattern_type, cpython::intern(each.name))
                                 : nullptr;
    if (method == nullptr) {
      return false;
    }
    each.definition = reinterpret_cast<PyMethodDescrObject*>(method)->d_method;
  }
  return true;
}

PyObject* next_match(Run& run, PyObject* iterator) noexcept {
  cpython::Scanner* const scanner = cpython::scanner_behind(iterator);
  const Program* const program =
      scanner != nullptr ? find_program(as_object(scanner->pattern)) : nullptr;
  if (program == nullptr || scanner->is_running()) {
    return nullptr;
  }
  if (scanner->next == nullptr) {
    return Ref::borrow(Py_None).release();
  }
  Request request{.method = Method::search,
                  .pattern = as_object(scanner->pattern),
                  .subject = scanner->subject,
                  .from = scanner->from,
                  .passed = (scanner->next - scanner->text) / scanner->width,
                  .must_advance = scanner->must_advance != 0,
                  .to = scanner->to};
  PyObject* const found = answer(run, request, *program);
  if (found == Py_None) {
    scanner->next = nullptr;
  } else if (found != nullptr) {
    const std::span marks = reinterpret_cast<cpython::Match*>(found)->marks();
    scanner->next = scanner->text + marks[1] * scanner->width;
    scanner->must_advance = static_cast<int>(marks[0] == marks[1]);
  }
  return found;
}

bool note_iterator(Run& run, PyObject* iterator) noexcept {
  const cpython::Scanner* const scanner = cpython::scanner_behind(iterator);
  const Ref pattern = Ref::borrow(scanner != nullptr ? as_object(scanner->pattern) : nullptr);
  return !pattern || find_program(pattern.get()) != nullptr || note_pattern(run, pattern.get());
}

PyObject* call_method(Run& run, Step& step, const Call& call) noexcept {
  Request request;
  const bool is_parsed = parse(call, request);
  const Program* const program = is_parsed ? find_program(request.pattern) : nullptr;
  if (PyObject* const result =
          program != nullptr ? answer(run, call, request, *program) : nullptr) {
    return result;
  }
  if (!is_parsed || program != nullptr) {
    count_up(step.computes);
  } else if (!note_pattern(run, request.pattern)) {
    return nullptr;
  }
  return PyObject_Vectorcall(call.callable, call.arguments, call.count, call.names);
}

}  // namespace pyhook::native::regex
