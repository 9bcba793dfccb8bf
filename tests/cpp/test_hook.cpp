// The frame callback: which frames it offers to a handler, and when it is installed.
#include "cpython/frames.h"
#include "dispatch/code_caches.h"
#include "dispatch/hook.h"
#include "site.h"

namespace pyhook::testing {
namespace {

// Its handler gives `f` the cache below, and any other code a cache with no entries.
struct Hooking : WithSite {
  Hooking() {
    const Gc<Cache> empty = make_cache();
    PyDict_SetItemString(globals(), "cache", cache.box().get());
    PyDict_SetItemString(globals(), "empty", empty.box().get());
    run(R"(
offered = []
class Handler:
    def __init__(self):
        self.key = (self, None)
    def make_cache(self, code):
        offered.append(code.co_name)
        return cache if code is f.__code__ else empty
handler = Handler()
)");
  }
  Hooking(const Hooking&) = delete;
  Hooking& operator=(const Hooking&) = delete;
  ~Hooking() {
    set_handler(Py_None);
    cpython::set_evaluator(cpython::default_evaluator());
  }

  void enable() const { BOOST_REQUIRE(set_handler(eval("handler").get())); }

  Gc<Cache> cache = make_cache();
};

int frames_seen = 0;

PyObject* other_hook(PyThreadState* thread, cpython::Frame* frame, int throwing) {
  frames_seen += cpython::is_function_entry(frame) ? 1 : 0;
  return cpython::default_evaluator()(thread, frame, throwing);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hook, Hooking)

BOOST_AUTO_TEST_CASE(it_is_installed_only_while_there_is_a_handler) {
  add(*cache, is_int(), "str");
  BOOST_TEST(!hook_is_installed());
  enable();
  BOOST_TEST(hook_is_installed());
  BOOST_TEST(holds("f(7) == '7'"));
  BOOST_TEST(set_handler(Py_None).get() == eval("handler").get());
  BOOST_TEST(!hook_is_installed());
  BOOST_TEST(holds("f(7) == 'interpreted'"));
}

BOOST_AUTO_TEST_CASE(a_code_object_gets_one_cache_which_serves_hits_and_misses) {
  add(*cache, is_int(), "str");
  enable();
  BOOST_TEST(holds("[f(7), f(x=8), f(None)] == ['7', '8', 'interpreted']"));
  BOOST_TEST(holds("offered == ['f'] and told == ['miss']"));
  BOOST_TEST(counts(*cache) == "2 hits, 1 misses, 1 fallbacks");
  const CompilerKey key{.first = eval("handler").get(), .second = Py_None};
  BOOST_TEST(find_cache(cpython::as_code(eval("f.__code__").get()), key) == cache.get());
}

BOOST_AUTO_TEST_CASE(a_target_and_its_call_of_the_original_are_not_offered_but_its_helpers_are) {
  run("def helper(x): return x\ndef target(x): return helper(f(x)) + '!'");
  add(*cache, is_int(), "target");
  enable();
  BOOST_TEST(holds("f(7) == 'interpreted!'"));
  BOOST_TEST(holds("offered == ['f', 'helper']"));
  BOOST_TEST(counts(*cache) == "1 hits, 0 misses, 0 fallbacks");
}

BOOST_AUTO_TEST_CASE(what_a_guard_calls_is_not_offered) {
  add(*cache, guard_named("predicate", eval("lambda x: x > 0").get()), "str");
  enable();
  BOOST_TEST(holds("f(7) == '7' and offered == ['f']"));
}

BOOST_AUTO_TEST_CASE(a_generator_is_offered_once_and_a_class_body_never) {
  run("def count(x):\n yield 1\n yield 2");
  enable();
  run("class Body: items = list(count(0))");
  BOOST_TEST(holds("offered == ['count'] and told == ['miss'] and Body.items == [1, 2]"));
}

BOOST_AUTO_TEST_CASE(another_threads_calls_are_not_offered) {
  add(*cache, is_int(), "str");
  run(R"(
import _thread
results, done = [], _thread.allocate_lock()
done.acquire()
def work():
    results.append(f(7))
    done.release()
)");
  enable();
  run("_thread.start_new_thread(work, ()); done.acquire()");
  BOOST_TEST(holds("results == ['interpreted'] and offered == []"));
}

BOOST_AUTO_TEST_CASE(it_chains_to_an_earlier_hook_and_puts_it_back) {
  enable();
  run("f(0)");
  set_handler(Py_None);
  add(*cache, is_int(), "str");
  cpython::set_evaluator(other_hook);
  enable();
  BOOST_TEST(holds("f(7) == '7'"));
  BOOST_TEST(frames_seen == 0);
  BOOST_TEST(holds("f(None) == 'interpreted'"));
  BOOST_TEST(frames_seen > 0);
  set_handler(Py_None);
  BOOST_TEST((cpython::current_evaluator() == other_hook));
}

BOOST_AUTO_TEST_CASE(a_handler_without_a_key_is_refused) {
  BOOST_TEST(!set_handler(Py_True));
  BOOST_TEST(raised(PyExc_TypeError));
  BOOST_TEST(!hook_is_installed());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
