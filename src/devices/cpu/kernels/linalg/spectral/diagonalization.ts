/**
 * Takes a real tridiagonal or bidiagonal matrix to a sorted diagonal, by implicit QR sweeps, and
 * rotates the rows of its bases to match.
 *
 * Sweeps cannot be shared, but the rotations of a large basis are most of the work. So one thread
 * logs some sweeps while the others replay the log before. The plan has steps for the usual number
 * of sweeps. Any that are left, and all those of a small matrix, rotate the bases as they go.
 */

import type { Expr, LoopBuilder } from "../../../../../compiler/loop/builder.ts";
import { zeros } from "../blas/copy.ts";
import type { Rotation } from "../code/element.ts";
import { forDown, type Vector } from "../code/vector.ts";
import { type Arguments, type Job, Kernel, lanesOf } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";
import { blockStart, type Chain, deflate } from "./deflation.ts";
import { LoggedSweep, logColumns, replay, stripVectors } from "./rotation-log.ts";

/** The diagonal, and the entries beside it. */
export interface Band {
  readonly code: LoopBuilder;
  readonly d: Vector;
  readonly e: Vector;
}

/** Rotates rows `i` and `i + 1` of each basis. */
export type Rotate = (i: Expr, ...rotations: Rotation[]) => void;

/** Shrinks the last coupling of the block from `low` to `high`, both included. */
export type Sweep = (band: Band, low: Expr, high: Expr, rotate: Rotate) => void;

interface Kind {
  readonly name: string;
  readonly sweep: Sweep;
  readonly sides: readonly ("left" | "right")[];
  readonly order: "ascending" | "descending";
}

/** A basis that is not wanted has no columns. */
const parameters = {
  ...({ d: "vector", e: "vector", summary: "vector" } as const),
  ...({ left: "matrix", right: "matrix" } as const),
};

const loggingParameters = { ...parameters, written: "matrix", replayed: "matrix" } as const;

/** A basis up to this size stays in the first cache. */
const mostUnlogged = 48;

const [sweepsPerLog, loggedSweepsPerValue] = [32, 3];

const [rotationNanoseconds, elementNanoseconds] = [15, 0.08];

const chainOf = ({ d, e }: Band): Chain => ({
  diagonal: (at) => d.get(at).magnitude(),
  coupling: (at) => e.span(at, 1),
});

function writeLog({ sweep, sides }: Kind, job: Job<typeof loggingParameters>): void {
  const { code, d, written } = job;
  const high = code.mutable(d.length.sub(1));
  code.for(0, written.rows, 1, (row) => {
    const low = code.mutable(high);
    forDown(code, 0, code.mutable(high.add(1)), (end) => {
      high.set(end);
      low.set(blockStart(chainOf(job), end));
      code.if(low.lt(end), () => code.break());
    });
    const logged = new LoggedSweep(written.row(row), sides.length);
    logged.setRange(low, high);
    code.if(low.lt(high), () =>
      sweep(job, low, high, (i, ...rotations) => {
        for (const [side, rotation] of rotations.entries()) logged.set(i, side, rotation);
      }),
    );
  });
}

/** Round 0 writes a log, and each of the others replays another on one strip of the bases. */
function logAndReplay(kind: Kind, job: Job<typeof loggingParameters>, round: Expr): void {
  const { code, replayed: log } = job;
  const sides = kind.sides.length;
  const replayOnStrip = (strip: Expr) => {
    for (const [side, name] of kind.sides.entries())
      code.if(strip.rem(sides).eq(side), () =>
        replay(job, { log, sides, side, basis: job[name] }, strip.div(sides)),
      );
  };
  code.if(
    round.eq(0),
    () => writeLog(kind, job),
    () => replayOnStrip(round.sub(1)),
  );
}

function finishValue({ sweep, sides }: Kind, job: Job<typeof parameters>, round: Expr): void {
  const high = job.d.length.sub(1).sub(round);
  const rotate: Rotate = (i, ...rotations) => {
    for (const [side, name] of sides.entries())
      job[name].row(i).rotate(job[name].row(i.add(1)), rotations[side]);
  };
  deflate(chainOf(job), job.summary, high, (low) => sweep(job, low, high, rotate));
  // A singular value leaves its sign to one of its vectors.
  if (!sides.includes("right")) return;
  job.code.if(job.d.get(high).re.lt(0), () => job.right.row(high).update((x) => x.neg()));
  job.d.set(high, job.d.get(high).magnitude());
}

/** A round of selection sort. */
function placeValue({ order, sides }: Kind, job: Job<typeof parameters>, i: Expr): void {
  const { code, d } = job;
  const [best, bestValue] = [code.mutable(i), code.mutable(d.get(i).re)];
  code.for(i.add(1), d.length, 1, (j) => {
    const value = d.get(j).re;
    code.if(order === "ascending" ? value.lt(bestValue) : value.gt(bestValue), () => {
      best.set(j);
      bestValue.set(value);
    });
  });
  d.set(best, d.get(i));
  d.set(i, bestValue);
  for (const name of sides) job[name].row(i).mix(job[name].row(best), (x, y) => [y, x]);
}

export function diagonalization(kind: Kind) {
  const { name, sides } = kind;
  const logging = new Kernel(`${name} logged`, loggingParameters, logAndReplay.bind(null, kind));
  const finishing = new Kernel(`${name} sweeps`, parameters, finishValue.bind(null, kind));
  const sorting = new Kernel(`${name} sort`, parameters, placeValue.bind(null, kind));

  return (schedule: Schedule, given: Arguments<typeof parameters>): void => {
    const [size, { columns }] = [given.d.columns, given.left];
    const sweepNanoseconds =
      (sides.length * size * (rotationNanoseconds + columns * elementNanoseconds)) / 2;
    const isLogged = columns > mostUnlogged;
    if (isLogged) {
      const logs = [0, 1].map(() =>
        zeros(schedule, sweepsPerLog, logColumns(size, sides.length), 1),
      );
      const strips = Math.ceil(columns / stripVectors / lanesOf(schedule.target));
      const work = {
        rounds: 1 + sides.length * strips,
        nanoseconds: sweepsPerLog * sweepNanoseconds,
      };
      const count = Math.ceil((loggedSweepsPerValue * size) / sweepsPerLog);
      for (let step = 0; step <= count; step++) {
        const written = logs[step % 2].rowRange(0, step < count ? sweepsPerLog : 0);
        schedule.inParallel(logging, { ...given, written, replayed: logs[1 - (step % 2)] }, work);
      }
    }
    const sweeps = size * (isLogged ? 0.25 : 2);
    schedule.inOrder(finishing, given, { rounds: size, nanoseconds: sweeps * sweepNanoseconds });
    schedule.inOrder(sorting, given, { rounds: size, nanoseconds: size * (size + columns) });
  };
}
