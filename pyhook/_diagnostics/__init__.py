"""Seeing what happened. This package is told of events, and never reaches into a cache."""
