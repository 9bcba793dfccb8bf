#pragma once

#include <pyhook/guard.h>

#include "guards/expr.h"

namespace pyhook {

// One guard on one value.
struct Check {
  Gc<Guard> guard;
  Gc<Expr> expr;
};

}  // namespace pyhook
