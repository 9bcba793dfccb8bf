// torch's modes (gradients, autocast, default dtype and the like) in one cheap read.
#pragma once

#include <pyhook/ref.h>

namespace pyhook {

// A built-in function without parameters that gives pyhook._libraries.torch.settings.describe().
Ref torch_mode_function() noexcept;

}  // namespace pyhook
