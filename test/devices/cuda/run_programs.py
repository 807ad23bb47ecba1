"""Runs programs on a server, for `nvrtc.check.ts` to compile what they ask of it."""

import sys

import engines
import op_rows
from programs import PROGRAMS
from test_ops import bind

import tensorwire as tw


def rows():
    for row in op_rows.ROWS.values():
        for sample in (sample for sample in row.samples if not sample.message):
            arrays, call = bind(row, sample)
            results = call(*map(tw.asarray, arrays))
            session.sync()
            del results


def benchmarks():
    engine = engines.load("tensorwire-traced")
    for program in PROGRAMS.values():
        state, step = program(engine)
        state, scalar = engine.compile(step)(state)
        float(scalar)


with tw.connect(sys.argv[1]) as session:
    {"rows": rows, "benchmarks": benchmarks}[sys.argv[2]]()
