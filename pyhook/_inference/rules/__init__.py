"""What the standard library's callables read and do. Each table is named `RULES`."""
