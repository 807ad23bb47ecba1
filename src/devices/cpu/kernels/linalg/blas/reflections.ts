/**
 * A product of Householder reflections, applied a block at a time. With the vectors as the columns
 * of V, a block is `I - V T V^H`. T is never formed: its inverse is a triangle of `V^H V`, with the
 * reciprocals of the taus on its diagonal (the UT transform).
 */

import { reflectBack } from "../code/householder.ts";
import type { Block } from "../steps/block.ts";
import { Kernel } from "../steps/kernel.ts";
import type { Schedule } from "../steps/schedule.ts";
import { zeros } from "./copy.ts";
import { setProduct, subtractProduct } from "./product.ts";
import { leafSize, substitute } from "./substitution.ts";

/** Up to this many reflections are applied one at a time. */
const fewReflections = 24;

/** With this many, wider blocks repay their larger triangles. */
const manyReflections = 1024;

const reflectRow = new Kernel(
  "reflectRow",
  { x: "matrix", vectors: "matrix", taus: "vector", isIdentity: "integer" },
  ({ x, vectors, taus, isIdentity }, i) => {
    const count = isIdentity.ne(0).select(i.add(1).min(vectors.rows), vectors.rows);
    reflectBack(x.row(i), vectors, taus, count);
  },
);

/** They act on each row of a block, as on a column vector. */
export class Reflections {
  /** Row `k` has zeros, and then a vector that starts at `[k, k]`. */
  readonly vectors: Block;
  readonly taus: Block;
  readonly count: number;
  readonly blockSize: number;
  private spare?: Record<"overlaps" | "weights", Block>;

  /** `stored` holds the vectors, and then a row of the taus. */
  constructor(
    private readonly schedule: Schedule,
    stored: Block,
  ) {
    const count = stored.rows - 1;
    this.count = count;
    this.vectors = stored.rowRange(0, count);
    this.taus = stored.rowRange(count).columnRange(0, count);
    this.blockSize = count < manyReflections ? leafSize : 2 * leafSize;
  }

  /** Each starts as the identity. */
  static temporary(schedule: Schedule, count: number, length: number): Reflections {
    return new Reflections(schedule, zeros(schedule, count + 1, length));
  }

  /** Multiplies by the whole product. Rows of the identity are not moved by later reflections. */
  apply(x: Block, { isIdentity = false } = {}): void {
    const { schedule, vectors, taus, count, blockSize } = this;
    if (count <= fewReflections) {
      const given = { x, vectors, taus, isIdentity: Number(isIdentity) };
      const nanoseconds = x.rows * count * (10 + x.columns / 5);
      schedule.inParallel(reflectRow, given, { rounds: x.rows, nanoseconds });
      return;
    }
    for (let block = Math.ceil(count / blockSize) - 1; block >= 0; block--) {
      const first = block * blockSize;
      const moved = isIdentity ? x.rowRange(first) : x;
      this.applyBlock(moved, first, Math.min(first + blockSize, count), "plain");
    }
  }

  /** Multiplies by the product of the reflections from `first` up to `end`, or by its adjoint. */
  applyBlock(x: Block, first: number, end: number, form: "plain" | "adjoint"): void {
    if (x.isEmpty) return;
    const { schedule, blockSize } = this;
    if (!this.spare || this.spare.weights.rows < x.rows) {
      // A factorisation's blocks grow as it goes, so they get room for all at once.
      const [overlaps, weights] = [blockSize, Math.max(x.rows, this.count)].map((rows) =>
        schedule.temporary(rows, blockSize),
      );
      this.spare = { overlaps, weights };
    }
    const v = this.vectors.rowRange(first, end).columnRange(first).transposed;
    const [c, taus] = [x.columnRange(first).transposed, this.taus.columnRange(first, end)];
    const overlaps = this.spare.overlaps.square(0, v.columns);
    const weights = this.spare.weights.rowRange(0, x.rows).columnRange(0, v.columns).transposed;
    setProduct(schedule, overlaps, v.adjoint, v, { isLower: true });
    setProduct(schedule, weights, v.adjoint, c);
    const triangle =
      form === "adjoint"
        ? ({ entries: overlaps, side: "lower", diagonal: taus.conjugate } as const)
        : ({ entries: overlaps.adjoint, side: "upper", diagonal: taus } as const);
    substitute(schedule, { ...triangle, scaling: "multiply" }, weights);
    subtractProduct(schedule, c, v, weights);
  }
}
