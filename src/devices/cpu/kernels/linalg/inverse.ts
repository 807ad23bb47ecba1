/**
 * The inverse, as `U^-1 L^-1 P`. With the permutation left until last, the identity stays triangular
 * while L is solved for, which saves half of that work.
 */

import { magnitude } from "../../../../compiler/maths/float-format.ts";
import { copy, setIdentity } from "./blas/copy.ts";
import { subtractProduct } from "./blas/product.ts";
import { firstHalfOf, leafSize, substitute } from "./blas/substitution.ts";
import { factor, solveInPlace } from "./lu.ts";
import type { Block } from "./steps/block.ts";
import { Kernel } from "./steps/kernel.ts";
import type { Method } from "./steps/method.ts";
import type { Schedule } from "./steps/schedule.ts";

/** Up to this size, the saving is less than the cost of permuting. */
const mostSolved = 4 * leafSize;

export const inverse: Method = (schedule, [matrix], { work, summary }) => {
  const size = work.rows;
  const [a, x] = [work.columnRange(0, size), work.columnRange(size)];
  copy(schedule, a, matrix);
  if (size <= mostSolved) {
    setIdentity(schedule, x);
    solveInPlace(schedule, work, summary);
    return;
  }
  // A column of row numbers goes through the swaps, and so comes to hold P.
  const [numbers, places] = [x.real.columnRange(0, 1), schedule.temporary(1, size, 1)];
  schedule.inParallel(numberRow, { x }, { rounds: size, nanoseconds: 2 * size });
  factor(schedule, work.columnRange(0, size + 1), summary);
  copy(schedule, places, [numbers.transposed]);
  invertLower(schedule, a, setIdentity(schedule, x));
  substitute(schedule, { entries: a, side: "upper", scaling: "divide" }, x);
  schedule.inParallel(permuteRow, { x, places }, { rounds: size, nanoseconds: x.count });
};

/** `x` starts as the identity. */
function invertLower(schedule: Schedule, lower: Block, x: Block): void {
  const solveFor = (entries: Block, sides: Block) =>
    substitute(schedule, { entries, side: "lower", scaling: "none" }, sides);
  if (x.rows <= leafSize) {
    solveFor(lower, x);
    return;
  }
  const half = firstHalfOf(x.rows);
  const below = (block: Block) => block.rowRange(half).columnRange(0, half);
  invertLower(schedule, lower.square(0, half), x.square(0, half));
  invertLower(schedule, lower.square(half), x.square(half));
  subtractProduct(schedule, below(x), below(lower), x.square(0, half));
  solveFor(lower.square(half), below(x));
}

/** From 1, so that a row that is negated shows it. */
const numberRow = new Kernel("numberRow", { x: "matrix" }, ({ x }, i) =>
  x.row(i).set(0, i.add(1).to("float64")),
);

const permuteRow = new Kernel(
  "permuteRow",
  { x: "matrix", places: "vector" },
  ({ code, x, places }, i) => {
    const row = x.row(i);
    for (const plane of row.isComplex ? [row.re, row.im] : [row]) {
      const given = plane.inScratch(plane.length);
      given.copy(plane);
      code.for(0, plane.length, 1, (j) => {
        const [place, element] = [places.get(j).re, given.get(j)];
        const sign = place.lt(0).select(place.like(-1), 1);
        plane.set(magnitude(place).to("int64").sub(1), element.re.mulAdd(sign, 0));
      });
    }
  },
);
