// How a cache serves a call, counts it, and tells its site.
#include "cpython/compat.h"
#include "site.h"

namespace pyhook::testing {
namespace {

class Original final : public Interpreter {
 public:
  explicit Original(const Call& call) noexcept : call_(call) {}
  PyObject* run() noexcept override {
    return PyObject_CallOneArg(as_object(call_.function), call_.arguments[0]);
  }

 private:
  Call call_;
};

// Passes everything, but claims a branch that no value takes.
class MisfiledGuard final : public Guard {
 public:
  explicit MisfiledGuard(std::uint64_t hash) noexcept : hash_(hash) {}
  Verdict check(PyObject* /*value*/) const noexcept override { return Verdict::pass; }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return BranchKey{.family = 99, .hash = hash_};
  }

 private:
  std::uint64_t hash_;
};

struct Serving : WithSite {
  // The string that the call gives, or "raised".
  [[nodiscard]] std::string serve(const char* argument) const {
    const Ref function = eval("f");
    const Ref value = eval(argument);
    PyObject* const parameter = value.get();
    const Call call = Call::of(cpython::as_function(function.get()), &parameter);
    Original original(call);
    const Ref result = Ref::steal(cache->serve<true>(PyThreadState_Get(), call, 1, original));
    return result ? PyUnicode_AsUTF8(result.get()) : "raised";
  }

  Gc<Cache> cache = make_cache();
};

PyObject* reset_cache(PyObject* box, PyObject* /*argument*/) noexcept {
  static_cast<Cache*>(look_in_box(box))->reset();
  return PyUnicode_FromString("reset");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(caches, Serving)

BOOST_AUTO_TEST_CASE(a_hit_runs_the_target_and_only_a_miss_reaches_the_site) {
  const Gc<Entry> entry = add(*cache, is_int(), "str");
  BOOST_TEST(serve("7") == "7");
  BOOST_TEST(holds("told == []"));
  BOOST_TEST(serve("7.0") == "interpreted");
  BOOST_TEST(holds("told == ['miss']"));
  BOOST_TEST(counts(*cache) == "1 hits, 1 misses, 1 fallbacks");
  BOOST_TEST(entry->hits() == 1U);
}

BOOST_AUTO_TEST_CASE(a_code_object_runs_in_the_functions_globals) {
  run("suffix = '!'");
  add(*cache, is_int(), "eval('lambda x: str(x) + suffix', {}).__code__");
  BOOST_TEST(serve("7") == "7!");
}

BOOST_AUTO_TEST_CASE(an_entry_without_a_target_interprets_and_asks_nothing) {
  const Gc<Entry> entry = add(*cache, is_int(), nullptr);
  BOOST_TEST(serve("7") == "interpreted");
  BOOST_TEST(holds("told == []"));
  BOOST_TEST(counts(*cache) == "0 hits, 0 misses, 1 fallbacks");
  BOOST_TEST(entry->fallbacks() == 1U);
}

BOOST_AUTO_TEST_CASE(a_target_may_decline_one_call_and_its_other_errors_get_through) {
  run("def target(x):\n if x < 0: raise Fallback('negative')\n return str(6 // x)");
  add(*cache, is_int(), "target");
  BOOST_TEST(serve("-1") == "interpreted");
  BOOST_TEST(counts(*cache) == "0 hits, 0 misses, 1 fallbacks");
  BOOST_TEST(serve("2") == "3");
  BOOST_TEST(serve("0") == "raised");
  BOOST_TEST(raised(PyExc_ZeroDivisionError));
  BOOST_TEST(holds("told == ['target_declined']"));
}

BOOST_AUTO_TEST_CASE(an_entry_is_dropped_when_its_guarded_object_dies) {
  run("thing = lambda: 0");
  const Gc<Entry> entry =
      add(*cache, guard_named("identity", eval("thing").get()), "lambda x: 'hit'");
  BOOST_TEST(serve("thing") == "hit");
  run("del thing");
  BOOST_TEST(entry->is_dead());
  BOOST_TEST(holds("told == ['entry_died']"));
  BOOST_TEST(serve("lambda: 0") == "interpreted");
}

BOOST_AUTO_TEST_CASE(a_target_may_reset_its_own_cache) {
  static PyMethodDef method{"reset", reset_cache, METH_O, nullptr};
  const Ref reset = Ref::steal(PyCFunction_New(&method, cache.box().get()));
  PyDict_SetItemString(globals(), "reset", reset.get());
  add(*cache, is_int(), "lambda x: reset(x) + '!'");
  BOOST_TEST(serve("7") == "reset!");
  BOOST_TEST(serve("7") == "interpreted");
  BOOST_TEST(counts(*cache) == "0 hits, 1 misses, 1 fallbacks");
}

BOOST_AUTO_TEST_CASE(a_strict_cache_reports_a_tree_that_disagrees_with_the_reference) {
  cache = make_cache(true);
  for (const std::uint64_t hash : {1U, 2U, 3U}) {
    add(*cache, make_gc<MisfiledGuard>(hash), "str");
  }
  BOOST_TEST(serve("7") == "raised");
  BOOST_TEST(raised(errors().guard_mismatch));
}

BOOST_AUTO_TEST_CASE(the_collector_frees_a_cache_that_its_target_refers_to) {
  PyDict_SetItemString(globals(), "box", cache.box().get());
  run("import gc, weakref\ntarget = lambda x, box=box: box\nwatch = weakref.ref(target)");
  add(*cache, is_int(), "target");
  run("del box, target\ngc.collect()");
  BOOST_TEST(holds("watch() is not None"));
  cache = {};
  run("gc.collect()");
  BOOST_TEST(holds("watch() is None"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
