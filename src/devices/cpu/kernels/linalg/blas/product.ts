/**
 * Matrix products in place, where the factorisations do most of their arithmetic. Each element
 * takes its terms one at a time and in order, so tiles change no bit. `substitution.ts` does the
 * same, and so equal rows cancel exactly in an elimination.
 *
 *     for (each tile of C, each block of the depth) {
 *       pack B's block into panels;
 *       for (each few rows of A, each panel) C += rows * panel, in registers;
 *     }
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { roundUp } from "../../step.ts";
import { Accumulator } from "../code/element.ts";
import type { Matrix } from "../code/matrix.ts";
import type { Block } from "../steps/block.ts";
import { type Job, Kernel, lanesOf } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";

const registerRows = 6;

/** Rows of A this deep stay in the first cache, and B's block of this width in the second. */
const [blockDepth, widestTile] = [256, 192];

/** Fewer rows would not repay the packing. More would delay a cancel. */
const [shortestTile, tallestTile] = [48, 384];

const multiplyAddNanoseconds = 0.022;

/** The width of a panel, such that its sums fill three quarters of the registers. */
export const panelVectors = (vectorRegisters: number, planes: number): number =>
  vectorRegisters / 8 / planes;

const parameters = {
  ...({ a: "matrix", b: "matrix", c: "matrix" } as const),
  ...({ tileRows: "integer", tileColumns: "integer" } as const),
  ...({ subtracts: "integer", isLower: "integer" } as const),
} as const;

type ProductJob = Job<typeof parameters>;

const productTile = new Kernel("product", parameters, (job, tile) => {
  const { code, lanes, a, b, c, tileRows, tileColumns, subtracts } = job;
  const width = lanes * panelVectors(job.vectorRegisters, c.planes);
  const across = c.columns.add(tileColumns).sub(1).div(tileColumns);
  const [top, left] = [tile.div(across).mul(tileRows), tile.rem(across).mul(tileColumns)];
  const bottom = top.add(tileRows).min(c.rows);
  const rightOf = (endRow: Expr) =>
    left.add(tileColumns).min(job.isLower.ne(0).select(endRow, c.columns));
  const sign = code.index(1).sub(subtracts.mul(2)).to("float64");
  code.for(0, a.columns, blockDepth, (level) => {
    const depth = a.columns.sub(level).min(blockDepth);
    const panelAt = (column: Expr) =>
      b.inScratch(column.sub(left).mul(depth).mul(b.planes), depth, width);
    code.for(left, rightOf(bottom), width, (column) => {
      const [panel, columns] = [panelAt(column), c.columns.sub(column).min(width)];
      // Whatever else lay there might be subnormal, which is slow.
      code.if(columns.lt(width), () => panel.memory.re.fill(0));
      const source = b.part(level, column, depth, columns);
      panel.part(0, 0, depth, columns).copy(source, (element) => element.scale(sign));
    });
    const keeps = subtracts.ne(0).or(level.gt(0));
    code.for(top, bottom, registerRows, (row) => {
      // Past the last row, it is done again.
      const rows = allAxes(registerRows).map((at) => row.add(at).min(bottom.sub(1)));
      const factors = rows.map((at) => a.unconjugated.part(at, level, 1, depth));
      code.for(left, rightOf(row.add(registerRows).min(bottom)), width, (column) => {
        const results = rows.map((at) => c.part(at, column, 1, c.columns.sub(column)));
        multiplyInRegisters(job, factors, panelAt(column), results, keeps);
      });
    });
  });
});

function multiplyInRegisters(
  { code, lanes, vectorRegisters }: ProductJob,
  factors: readonly Matrix[],
  panel: Matrix,
  results: readonly Matrix[],
  keeps: Expr,
): void {
  const starts = allAxes(panelVectors(vectorRegisters, panel.planes)).map((at) => at * lanes);
  const counts = starts.map((start) => results[0].columns.sub(start));
  const kept = counts.map((count) => keeps.select(count, 0));
  const sums = results.map((result) =>
    starts.map((start, at) => {
      result.prefetch(registerRows, start);
      return new Accumulator(result.get(0, start, lanes, { count: kept[at] }));
    }),
  );
  code.for(0, panel.rows, 1, (level) => {
    const terms = starts.map((start) => panel.get(level, start, lanes));
    for (const [row, factor] of factors.entries()) {
      const spread = factor.get(0, level).each((part) => part.widen(lanes));
      for (const [at, term] of terms.entries()) sums[row][at].addProduct(spread, term);
    }
  });
  for (const [row, result] of results.entries())
    for (const [at, start] of starts.entries())
      result.set(0, start, sums[row][at], { count: counts[at] });
}

interface Options {
  /** Only the lower triangle is wanted, of a C with dense rows. The rest becomes undefined. */
  readonly isLower?: boolean;
}

type Operands = readonly [c: Block, a: Block, b: Block];

/** The same product as the kernel needs it: C has dense rows, and A is not conjugated. */
function normalized([c, a, b]: Operands): Operands {
  if (c.geometry.columnStride !== 1) return normalized([c.transposed, b.transposed, a.transposed]);
  return a.isConjugated ? [c.conjugate, a.conjugate, b.conjugate] : [c, a, b];
}

function product(schedule: Schedule, given: Operands, options: Options & { subtracts: boolean }) {
  const [c, a, b] = normalized(given);
  if (c.isEmpty) return;
  const [{ target, threads }, planes] = [schedule, c.planes.length];
  const width = lanesOf(target) * panelVectors(target.vectorRegisters, planes);
  const across = Math.ceil((c.columns * planes) / widestTile);
  const tileColumns = roundUp(c.columns / across, width);
  const wanted = Math.min(c.rows / shortestTile, threads > 1 ? (4 * threads) / across : 1);
  const down = Math.ceil(Math.max(wanted, c.rows / tallestTile));
  const tileRows = roundUp(c.rows / down, registerRows);
  const flags = { subtracts: Number(options.subtracts), isLower: Number(options.isLower ?? false) };
  schedule.inParallel(
    productTile,
    { a, b, c, tileRows, tileColumns, ...flags },
    {
      rounds: Math.ceil(c.rows / tileRows) * Math.ceil(c.columns / tileColumns),
      nanoseconds: c.rows * roundUp(c.columns, width) * (a.columns + 16) * multiplyAddNanoseconds,
    },
  );
}

/** `c = a b` */
export function setProduct(schedule: Schedule, c: Block, a: Block, b: Block, options?: Options) {
  product(schedule, [c, a, b], { ...options, subtracts: false });
}

/** `c -= a b` */
export function subtractProduct(
  schedule: Schedule,
  c: Block,
  a: Block,
  b: Block,
  options?: Options,
): void {
  product(schedule, [c, a, b], { ...options, subtracts: true });
}
