// Caches for a function of one parameter, `x`, whose site only records what it is told.
#pragma once

#include "dispatch/cache.h"
#include "guards/errors.h"
#include "make_guard.h"
#include "module.h"

namespace pyhook::testing {

struct WithSite : Module {
  WithSite() {
    PyDict_SetItemString(globals(), "Fallback", errors().fallback);
    run(R"(
told = []
class Site:
    def __getattr__(self, name):
        return lambda *_: told.append(name)
def f(x):
    return 'interpreted'
)");
  }

  [[nodiscard]] Gc<Cache> make_cache(bool strict = false) const {
    return make_gc<Cache>(eval("Site()").get(), Layout{.places = eval("{'x': 0}")}, strict);
  }

  // `target` is Python source, or null for an entry that interprets.
  Gc<Entry> add(Cache& cache, const Gc<Guard>& guard, const char* target) const {
    const Check check{.guard = guard, .expr = Expr::make(Expr::Kind::local, eval("'x'").get(), {})};
    Gc<Entry> entry =
        make_gc<Entry>(std::vector{check}, target != nullptr ? eval(target).get() : nullptr);
    BOOST_REQUIRE(cache.add(entry));
    return entry;
  }

  [[nodiscard]] static Gc<Guard> is_int() { return guard_named("type", as_object(&PyLong_Type)); }

  // Such as "1 hits, 0 misses, 0 fallbacks".
  [[nodiscard]] static std::string counts(const Cache& cache) {
    const Counters& counters = cache.counters();
    return std::to_string(counters.hits) + " hits, " + std::to_string(counters.misses) +
           " misses, " + std::to_string(counters.fallbacks) + " fallbacks";
  }
};

}  // namespace pyhook::testing
