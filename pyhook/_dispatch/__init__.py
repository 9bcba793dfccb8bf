"""The two ways in, and all that a cache does but serve a hit."""
