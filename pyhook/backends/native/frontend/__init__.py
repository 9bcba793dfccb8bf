"""From bytecode to scripts, whose instructions are the same on every version of CPython."""
