// What `accelerate` gives: a callable that looks its arguments up in a cache of its own. It runs
// the tree straight over the argument array, so it needs no frame and no hook.
#pragma once

#include <pyhook/ref.h>

namespace pyhook {

// Dispatcher(function, original, site). `original` runs the calls that are interpreted.
// `site.cache_for(code)` gives the cache, at first and whenever the function gets other code.
PyTypeObject* dispatcher_type() noexcept;

// BoundDispatcher(dispatcher, receiver, call): passes `receiver` first. Unless `call` is None, it
// does so only while that is the `__call__` of the receiver's class, and otherwise calls the
// receiver.
PyTypeObject* bound_dispatcher_type() noexcept;

// Makes a subclass of one of these immutable, and as quick to call as its base.
void seal_subclass(PyTypeObject* type) noexcept;

}  // namespace pyhook
