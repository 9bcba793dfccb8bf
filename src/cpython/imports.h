// Tells when the compiler could come upon a module that is only half imported.
#pragma once

namespace pyhook::cpython {

// Whether any thread is importing a standard module, or a library that the compiler has rules for.
bool is_importing_library() noexcept;

}  // namespace pyhook::cpython
