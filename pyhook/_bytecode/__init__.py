"""Reads the bytecode of every supported CPython."""
