"""The state outside a call: paths to it, guards on it, effects on it, and what varies in it."""
