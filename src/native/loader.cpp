#include "native/loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <cstring>
#include <string_view>

#include "native/run.h"

namespace pyhook::native {
namespace {

template <class T>
std::span<const T> table_in(std::span<const char> object, const Elf64_Shdr& section) noexcept {
  return {reinterpret_cast<const T*>(&object[section.sh_offset]), section.sh_size / sizeof(T)};
}

void* external(const char* name) noexcept {
  constexpr std::string_view kPrefix = "pyhook_";
  if (!std::string_view(name).starts_with(kPrefix)) {
    return dlsym(RTLD_DEFAULT, name);
  }
  const std::string_view own = name + kPrefix.size();
  const std::vector<Symbol>& all = Routines::all();
  if (const auto found = std::ranges::find(all, own, &Symbol::name); found != all.end()) {
    return found->address;
  }
  const std::span forms = generic_forms();
  const auto found = std::ranges::find(forms, own, &NamedForm::name);
  return found != forms.end() ? reinterpret_cast<void*>(found->perform) : nullptr;
}

}  // namespace

LoadedCode::~LoadedCode() { munmap(memory_.data(), memory_.size()); }

std::unique_ptr<LoadedCode> LoadedCode::load(std::span<const char> object) noexcept {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(object.data());
  if (header.e_machine != EM_X86_64) {
    return nullptr;
  }
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(&object[header.e_shoff]),
                           header.e_shnum);
  // The sections keep their offsets, which are aligned as they need.
  void* const mapped =
      mmap(nullptr, object.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return nullptr;
  }
  const std::span memory(static_cast<char*>(mapped), object.size());
  auto loaded = std::make_unique<LoadedCode>(memory);
  std::ranges::copy(object, memory.begin());
  const Elf64_Shdr& symbol_table = *std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  const char* const names = &object[sections[symbol_table.sh_link].sh_offset];
  std::vector<char*> addresses;
  for (const Elf64_Sym& symbol : table_in<Elf64_Sym>(object, symbol_table)) {
    const char* const name = names + symbol.st_name;
    const bool is_defined = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < sections.size();
    addresses.push_back(is_defined ? &memory[sections[symbol.st_shndx].sh_offset + symbol.st_value]
                                   : static_cast<char*>(external(name)));
    if (is_defined && std::string_view(name) == "entry") {
      loaded->entry_ = addresses.back();
    }
  }
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_flags & SHF_WRITE) != 0 && section.sh_size != 0) {
      return nullptr;
    }
    if (section.sh_type != SHT_RELA) {
      continue;
    }
    for (const Elf64_Rela& relocation : table_in<Elf64_Rela>(object, section)) {
      const char* address = addresses[ELF64_R_SYM(relocation.r_info)];
      if (ELF64_R_TYPE(relocation.r_info) != R_X86_64_64 || address == nullptr) {
        return nullptr;
      }
      address += relocation.r_addend;
      std::memcpy(&memory[sections[section.sh_info].sh_offset + relocation.r_offset],
                  static_cast<const void*>(&address), sizeof address);
    }
  }
  return mprotect(mapped, memory.size(), PROT_READ | PROT_EXEC) == 0 ? std::move(loaded) : nullptr;
}

}  // namespace pyhook::native
