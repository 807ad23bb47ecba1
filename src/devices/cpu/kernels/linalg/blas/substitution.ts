/** Triangular systems. Halving them leaves all but the smallest triangles to matrix products. */

import { allAxes } from "../../../../../core/shape.ts";
import { roundUp } from "../../step.ts";
import { Accumulator, type Element } from "../code/element.ts";
import type { Block } from "../steps/block.ts";
import { Kernel, lanesOf } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";
import { panelVectors, subtractProduct } from "./product.ts";

/** Recursion stops at this size, which is a whole number of the product's panels. */
export const leafSize = 32;

export const firstHalfOf = (size: number): number => roundUp(size / 2, leafSize);

const scalings = ["none", "divide", "multiply"] as const;

export interface Triangle {
  /** Only one side of its diagonal is read. */
  readonly entries: Block;
  readonly side: "lower" | "upper";
  /** What is done to each unknown with its entry of `diagonal`, which is by default the triangle's. */
  readonly scaling: (typeof scalings)[number];
  readonly diagonal?: Block;
}

const substituteStrip = new Kernel(
  "substitute",
  { entries: "matrix", diagonal: "matrix", x: "matrix", isUpper: "integer", scaling: "integer" },
  ({ code, lanes, vectorRegisters, entries, diagonal, x, isUpper, scaling }, strip) => {
    const starts = allAxes(panelVectors(vectorRegisters, x.planes)).map((at) => at * lanes);
    const [{ rows }, width] = [x, starts.length * lanes];
    const columns = x.columns.sub(strip.mul(width)).min(width);
    const [given, copy] = [x.part(0, strip.mul(width), rows, columns), x.inScratch(0, rows, width)];
    code.if(columns.lt(width), () => copy.memory.re.fill(0));
    copy.part(0, 0, rows, columns).copy(given);
    code.for(0, rows, 1, (done) => {
      const i = isUpper.ne(0).select(rows.sub(1).sub(done), done);
      const firstKnown = isUpper.ne(0).select(i.add(1), 0);
      const sums = starts.map((start) => new Accumulator(copy.get(i, start, lanes)));
      code.for(firstKnown, firstKnown.add(done), 1, (k) => {
        const factor = entries.get(i, k).neg();
        for (const [at, sum] of sums.entries())
          sum.addProduct(factor, copy.get(k, starts[at], lanes));
      });
      const scale = (how: Triangle["scaling"], change: (sum: Element, by: Element) => Element) =>
        code.if(scaling.eq(scalings.indexOf(how)), () => {
          const by = diagonal.get(0, i);
          for (const sum of sums) sum.set(change(sum, by));
        });
      scale("divide", (sum, by) => sum.div(by));
      scale("multiply", (sum, by) => sum.mul(by));
      for (const [at, sum] of sums.entries()) copy.set(i, starts[at], sum);
    });
    given.copy(copy);
  },
);

/** Overwrites the right-hand sides in `x` with the solutions. */
export function substitute(schedule: Schedule, triangle: Triangle, x: Block): void {
  const { entries, side, diagonal = entries.diagonal } = triangle;
  const size = entries.rows;
  if (x.isEmpty) return;
  if (size <= leafSize) {
    const { target, planes } = schedule;
    const width = lanesOf(target) * panelVectors(target.vectorRegisters, planes);
    const [isUpper, scaling] = [Number(side === "upper"), scalings.indexOf(triangle.scaling)];
    const rounds = Math.ceil(x.columns / width);
    const work = { rounds, nanoseconds: rounds * size * (size + 20) };
    schedule.inParallel(substituteStrip, { entries, diagonal, x, isUpper, scaling }, work);
    return;
  }
  const half = firstHalfOf(size);
  const halves: [first: number, end: number][] = [
    [0, half],
    [half, size],
  ];
  const [early, late] = side === "lower" ? halves : halves.toReversed();
  const solve = (range: [number, number]) => {
    const own = { entries: entries.square(...range), diagonal: diagonal.columnRange(...range) };
    substitute(schedule, { ...triangle, ...own }, x.rowRange(...range));
  };
  solve(early);
  const between = entries.rowRange(...late).columnRange(...early);
  subtractProduct(schedule, x.rowRange(...late), between, x.rowRange(...early));
  solve(late);
}
