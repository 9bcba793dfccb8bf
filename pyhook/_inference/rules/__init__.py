"""What the standard library's callables read and do. Each module defines a table, `RULES`."""
