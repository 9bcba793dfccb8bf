"""Compilers that freeze a call's whole answer, so that anything left unguarded shows as stale."""

import sys
import textwrap
import types

import numpy as np

import pyhook
from pyhook.compiler import split_arguments
from pyhook.guards._nodes import flatten

PRELUDE = """
import abc, bisect, collections, contextlib, contextvars, copy, dataclasses, enum, functools, heapq
import inspect, itertools, logging, math, operator, os, random, re, sys, threading, time, types
import typing, warnings, weakref
import numpy as np
import pyhook
from pyhook.compiler import split_arguments

class Box:
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)
"""


class Memoize:
    """The three-line compiler on `frame.record()`, which also keeps its recordings."""

    def __init__(self):
        self.runs = []

    def __call__(self, frame):
        run = frame.record()
        self.runs.append(run)
        return None if run.effects else pyhook.Entry(lambda *_: run.result, run.guards)

    @property
    def effects(self):
        return self.runs[-1].effects


def freeze(frame):
    """Leaves the guards to `infer`."""
    args, kwargs = split_arguments(frame.f_code, frame.arguments)
    result = frame.function(*args, **kwargs)
    return pyhook.Entry(lambda *_: result)


def load(source):
    """A fresh module."""
    module = types.ModuleType("program")
    sys.modules["program"] = module  # dataclasses looks for it
    try:
        exec(PRELUDE, vars(module))
        exec(compile(textwrap.dedent(source), "program.py", "exec"), vars(module))
    finally:
        del sys.modules["program"]
    return module


def outcome(module, call, function):
    """The text of what `call` gives with `f` standing for the function, or of what it raises."""
    try:
        result = eval(call, vars(module), {"f": function})
    except Exception as error:
        return f"raises {type(error).__name__}"
    return f"{result.dtype} {result.tolist()}" if type(result) is np.ndarray else repr(result)


def hits(fast):
    return pyhook.stats(fast).hits


def lines_of_reads(nodes):
    return {check.expr.stringify(): check.where for check in flatten(nodes)}
