/**
 * How a matrix is reduced to a band. Each column's reflection needs the one before, so the work is
 * bound by memory. It therefore takes one pass over the rest of the matrix for each column, which
 * both applies the last reflection and multiplies by the next.
 *
 * Threads share a pass in strips of rows. Each strip has sums of its own, and their number follows
 * from the sizes alone, so the threads change no bit. Loops run over whole aligned vectors and
 * groups of rows, which is harmless, since everything is padded with zeros.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { lineWords } from "../../../../../ir/factorization.ts";
import { roundUp } from "../../step.ts";
import { zeros } from "../blas/copy.ts";
import type { Matrix } from "../code/matrix.ts";
import type { Vector } from "../code/vector.ts";
import type { Block } from "../steps/block.ts";
import { type Arguments, type Job, Kernel, type Parameters } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";

/** Powers of two, which most counts of threads divide. */
const stripCounts = [1, 2, 4, 8, 16];

/** With fewer, moving the vectors between cores takes as long as sharing saves. */
const leastStripRows = 192;

const mostGroupRows = 4;

/** `pending` is what the last reflection's vector is paired with in its update. */
const common = { work: "matrix", sums: "matrix", pending: "vector" } as const;

export type ReductionJob<P extends Parameters> = Job<P> & Job<typeof common>;

interface Kind<P extends Parameters> {
  readonly name: string;
  readonly parameters: P;
  /** What a pass costs for each element of the square that is left. */
  readonly elementNanoseconds: number;
  /** Ends the work on the column before, whose pass added up to `pending`, and starts on column `k`. */
  turn(job: ReductionJob<P>, k: Expr): void;
  /** Does the pass of column `k` on a group of rows, and adds their terms to `sums`. */
  pass(job: ReductionJob<P>, k: Expr, rows: readonly Expr[], sums: Vector): void;
}

/** Zeros, with room for whole groups of rows. */
export const paddedZeros = (schedule: Schedule, rows: number, columns: number): Block =>
  zeros(schedule, roundUp(rows, mostGroupRows), columns).rowRange(0, rows);

const stripsFor = (rows: number): number =>
  stripCounts.findLast((count) => rows >= count * leastStripRows) ?? 1;

function stripsAt(work: Matrix, k: Expr): Expr {
  const rows = work.rows.sub(k);
  const orMore = (fewer: Expr, count: number) =>
    rows.ge(count * leastStripRows).select(count, fewer);
  return stripCounts.reduce(orMore, k.like(1));
}

function turn<P extends Parameters>(kind: Kind<P>, job: ReductionJob<P>, k: Expr): void {
  const { code, work, sums, pending } = job;
  const total = pending.from(k);
  pending.first(k).fill(0);
  total.copy(sums.row(0).from(k));
  code.for(1, stripsAt(work, k.sub(1).max(0)), 1, (strip) => total.add(sums.row(strip).from(k)));
  kind.turn(job, k);
}

/** Strips take turns at bands of rows, which shares a triangle evenly too. */
function pass<P extends Parameters>(kind: Kind<P>, job: ReductionJob<P>, k: Expr, strip: Expr) {
  const { code, work } = job;
  const [strips, sums] = [stripsAt(work, k), job.sums.row(strip)];
  const group = Math.max(1, job.vectorRegisters / 8 / work.planes);
  const firstRow = k.add(1).and(-group);
  sums.fill(0);
  code.for(strip.mul(lineWords), work.rows, strips.mul(lineWords), (band) =>
    code.for(band.max(firstRow), band.add(lineWords).min(work.rows), group, (row) => {
      const rows = allAxes(group).map((at) => row.add(at));
      kind.pass(job, k, rows, sums);
    }),
  );
}

export function reduction<const P extends Parameters>(kind: Kind<P>) {
  const kernel = (name: string, round: (job: ReductionJob<P>, round: Expr, k: Expr) => void) =>
    new Kernel<Parameters>(
      `${kind.name} ${name}`,
      { ...kind.parameters, ...common, column: "integer" },
      (job, at) => round(job as ReductionJob<P>, at, job.column as Expr),
    );
  const turning = kernel("turn", (job, _, k) => turn(kind, job, k));
  const passing = kernel("pass", (job, strip, k) => pass(kind, job, k, strip));
  const both = kernel("column", (job, k) => {
    turn(kind, job, k);
    job.code.for(0, stripsAt(job.work, k), 1, (strip) => pass(kind, job, k, strip));
  });

  /** `work` comes from `paddedZeros`. */
  return (schedule: Schedule, work: Block, own: Arguments<P>): void => {
    const { rows, columns } = work;
    const spare = zeros(schedule, 1 + stripsFor(rows), columns);
    const given = { ...own, work, pending: spare, sums: spare.rowRange(1) };
    const at = (column: number) => ({ ...given, column }) as unknown as Arguments<Parameters>;
    const passNanoseconds = (k: number) =>
      (rows - k) * (columns - k + 50) * kind.elementNanoseconds;
    let k = 0;
    for (; schedule.threads > 1 && stripsFor(rows - k) > 1; k++) {
      schedule.inOrder(turning, at(k), { nanoseconds: 2 * columns });
      const rounds = stripsFor(rows - k);
      schedule.inParallel(passing, at(k), { rounds, nanoseconds: passNanoseconds(k) });
    }
    const rounds = rows - k;
    const nanoseconds = rounds * (100 + passNanoseconds(k) / 2);
    schedule.inOrder(both, at(k), { rounds, nanoseconds }, k);
  };
}
