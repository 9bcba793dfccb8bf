#include "native/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace pyhook::native {
namespace {

// The loader has then written into segments that are read-only now.
bool has_text_relocations(const dl_phdr_info& library, const ElfW(Phdr) & dynamic) noexcept {
  const auto* entry = std::bit_cast<const ElfW(Dyn)*>(library.dlpi_addr + dynamic.p_vaddr);
  for (; entry->d_tag != DT_NULL; ++entry) {
    // NOLINTNEXTLINE(*-union-access)
    if (entry->d_tag == DT_TEXTREL ||
        (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL) != 0)) {
      return true;
    }
  }
  return false;
}

int unmap_if_llvm(dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) noexcept {
  const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
  if (!std::string_view(library->dlpi_name).ends_with("/libllvmlite.so")) {
    return 0;
  }
  for (const auto& segment : segments) {
    if (segment.p_type == PT_DYNAMIC && has_text_relocations(*library, segment)) {
      return 0;
    }
  }
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const auto& segment : segments) {
    const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    const std::uintptr_t first = (start + page - 1) / page * page;
    const std::uintptr_t end = (start + segment.p_filesz) / page * page;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0 && first < end) {
      madvise(std::bit_cast<void*>(first), end - first, MADV_DONTNEED);
    }
  }
  return 0;
}

}  // namespace

void trim_heap() noexcept {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void unmap_llvm() noexcept { dl_iterate_phdr(unmap_if_llvm, nullptr); }

}  // namespace pyhook::native
