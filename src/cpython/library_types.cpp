#include "cpython/library_types.h"

#include <algorithm>
#include <string_view>

namespace pyhook::cpython {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({
    "",
    "itertools.product",
    "itertools.permutations",
    "itertools.combinations",
    "itertools.combinations_with_replacement",
    "itertools.chain",
    "itertools.islice",
    "itertools.filterfalse",
    "itertools.starmap",
    "itertools.takewhile",
    "itertools.dropwhile",
    "itertools.accumulate",
    "itertools.groupby",
    "itertools._grouper",
    "itertools.count",
    "itertools.repeat",
    "itertools.cycle",
    "itertools.pairwise",
    "itertools.zip_longest",
    "str_ascii_iterator",
    "collections.deque",
    "collections._deque_iterator",
    "collections._deque_reverse_iterator",
    "collections.defaultdict",
    "collections._tuplegetter",
    "functools.partial",
    "functools._lru_cache_wrapper",
    "functools.KeyWrapper",
    "re.Pattern",
    "_sre.SRE_Scanner",
    "datetime.date",
    "datetime.time",
    "datetime.datetime",
    "datetime.timedelta",
    "datetime.timezone",
    "decimal.Decimal",
    "numpy.int64",
    "numpy.float64",
});
static_assert(kNames.size() == static_cast<std::size_t>(Library::numpy_float64) + 1);

}  // namespace

Library look_up_library_type(PyTypeObject* type, MetType& entry) noexcept {
  std::string_view name = type->tp_name;
  name.remove_prefix(name.starts_with("_collections.") ? 1 : 0);  // as before 3.12
  const auto* const found = std::ranges::find(kNames, name);
  // It is never freed, so that no other class can come to have its address.
  entry = {as_type(Ref::borrow(as_object(type)).release()),
           found != kNames.end() ? static_cast<Library>(found - kNames.begin()) : Library::other};
  return entry.kind;
}

}  // namespace pyhook::cpython
