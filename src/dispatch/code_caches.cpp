#include "dispatch/code_caches.h"

#include "cpython/frames.h"
#include "cpython/weak.h"

namespace pyhook {
namespace {

struct Attached {
  Weak first;
  Weak second;
  Gc<Cache> cache;
};

using Attachments = std::vector<Attached>;

void release(void* pointer) noexcept {
  const std::unique_ptr<Attachments> attachments(static_cast<Attachments*>(pointer));
  if (attachments) {
    for (const Attached& attached : *attachments) {
      attached.cache->retire();
    }
  }
}

const cpython::CodeSlot& slot() noexcept {
  static const cpython::CodeSlot ours(release);
  return ours;
}

Attachments* attachments_of(PyCodeObject* code) noexcept {
  return slot().available() ? static_cast<Attachments*>(slot().get(code)) : nullptr;
}

}  // namespace

Cache* find_cache(PyCodeObject* code, CompilerKey key) noexcept {
  if (const Attachments* const attachments = attachments_of(code)) {
    for (const Attached& attached : *attachments) {
      if (attached.first.is(key.first) && attached.second.is(key.second)) {
        return attached.cache.get();
      }
    }
  }
  return nullptr;
}

bool attach_cache(PyCodeObject* code, CompilerKey key, const Gc<Cache>& cache) {
  if (!slot().available()) {
    PyErr_SetString(PyExc_RuntimeError, "other extensions have taken every co_extra index");
    return false;
  }
  Attachments orphans;
  {
    const cpython::NoCollection no_collection;
    if (attachments_of(code) == nullptr) {
      auto made = std::make_unique<Attachments>();
      if (!slot().set(code, made.get())) {
        PyErr_NoMemory();
        return false;
      }
      [[maybe_unused]] const Attachments* const owned_by_code = made.release();
    }
    Attachments& attachments = *attachments_of(code);
    for (Attached& attached : std::exchange(attachments, {})) {
      const bool alive = attached.first.get() != nullptr && attached.second.get() != nullptr;
      (alive ? attachments : orphans).push_back(std::move(attached));
    }
    attachments.push_back({.first = Weak(key.first), .second = Weak(key.second), .cache = cache});
  }
  for (const Attached& orphan : orphans) {
    orphan.cache->retire();
  }
  return true;
}

std::vector<Gc<Cache>> caches_on(PyCodeObject* code) {
  std::vector<Gc<Cache>> caches;
  if (const Attachments* const attachments = attachments_of(code)) {
    for (const Attached& attached : *attachments) {
      caches.push_back(attached.cache);
    }
  }
  return caches;
}

}  // namespace pyhook
