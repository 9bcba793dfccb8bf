// JAX's settings (64-bit types, promotion rules, the mesh and the like) in one cheap read.
#pragma once

#include <pyhook/ref.h>

namespace pyhook {

// A built-in function without parameters that gives pyhook._libraries.jax.settings.describe().
Ref jax_mode_function() noexcept;

}  // namespace pyhook
