// The facts about CPython's frames that the hook relies on.
#include <array>
#include <vector>

#include "cpython/compat.h"
#include "cpython/frames.h"
#include "module.h"

namespace pyhook::testing {
namespace {

class Hooked {
 public:
  explicit Hooked(cpython::Evaluator evaluator) { cpython::set_evaluator(evaluator); }
  Hooked(const Hooked&) = delete;
  Hooked& operator=(const Hooked&) = delete;
  ~Hooked() { cpython::set_evaluator(cpython::default_evaluator()); }
};

PyObject* answer_with_first(PyThreadState* thread, cpython::Frame* frame, int throwing) {
  if (!cpython::is_function_entry(frame)) {
    return cpython::default_evaluator()(thread, frame, throwing);
  }
  std::array<PyObject*, 1> parameters{};
  cpython::read_parameters(frame, parameters);
  Ref first = Ref::borrow(parameters[0]);
  cpython::discard(thread, frame);
  return first.release();
}

int entries = 0;
int others = 0;

PyObject* count_frames(PyThreadState* thread, cpython::Frame* frame, int throwing) {
  ++(cpython::is_function_entry(frame) ? entries : others);
  return cpython::default_evaluator()(thread, frame, throwing);
}

int released = 0;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(frames, Module)

BOOST_AUTO_TEST_CASE(a_parameter_that_becomes_a_cell_is_still_raw) {
  run("def f(a): return lambda: a");
  const Hooked hooked(answer_with_first);
  BOOST_TEST(holds("f(7) == 7"));
}

BOOST_AUTO_TEST_CASE(a_discarded_frame_releases_all_and_is_popped) {
  run("def f(a, *rest, **more): pass\nx = object()");
  const Ref argument = eval("x");
  const Ref function = eval("f");
  const Py_ssize_t references = Py_REFCNT(argument.get()) + Py_REFCNT(function.get());
  PyObject* const* const top = PyThreadState_Get()->datastack_top;
  {
    const Hooked hooked(answer_with_first);
    run("for _ in range(10_000): f(x, x, k=x)");
  }
  BOOST_TEST(Py_REFCNT(argument.get()) + Py_REFCNT(function.get()) == references);
  BOOST_TEST(PyThreadState_Get()->datastack_top == top);
}

BOOST_AUTO_TEST_CASE(resuming_a_generator_is_no_entry) {
  run("def g():\n yield 1\n yield 2");
  const Hooked hooked(count_frames);
  BOOST_TEST(holds("list(g()) == [1, 2]"));
  BOOST_TEST(entries == 1);
  BOOST_TEST(others == 4);  // the expression, and three resumes
}

BOOST_AUTO_TEST_CASE(a_code_slot_belongs_to_one_object_and_is_released_with_it) {
  const cpython::CodeSlot slot([](void* value) { released += value != nullptr ? 1 : 0; });
  run("code = compile('1', 'file', 'eval'); twin = code.replace()");
  BOOST_TEST(holds("code == twin"));
  BOOST_TEST(slot.set(cpython::as_code(eval("code").get()), &released));
  BOOST_TEST(slot.get(cpython::as_code(eval("twin").get())) == nullptr);
  run("del code");
  BOOST_TEST(released == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
