/** Lowers a factorisation to its routine, and reads the parts of the answer as views. */

import { isComplex } from "../../../core/dtype.ts";
import { elementCount, type Shape } from "../../../core/shape.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { type Factorization, type Region, regionsOf, summary } from "../../../ir/factorization.ts";
import type { Value } from "../../../ir/value.ts";

export class Factored {
  private readonly batch: Shape;
  private readonly regions: ReturnType<typeof regionsOf>;
  private readonly planes: Value[];

  /** Empty matrices give zeros everywhere. */
  constructor(
    private readonly p: PrimitiveBuilder,
    method: Factorization["method"],
    x: Value,
    vectors = 0,
  ) {
    const [rows, columns] = x.shape.slice(-2);
    const job = { method, rows, columns, vectors };
    this.batch = x.shape.slice(0, -2);
    this.regions = regionsOf(job);
    const parts = isComplex(x.dtype) || method === "eig" ? [x.real, x.imag] : [x];
    const operands = parts.map((part) => part.cast("float64").dense());
    const { words } = this.regions;
    const shape = [elementCount(this.batch), parts.length, words];
    const packed =
      x.count === 0
        ? p.full(shape, 0, "float64")
        : p.routine({ kind: "factorize", job }, operands, { dtype: "float64", shape });
    this.planes = parts.map((_, plane) => packed.slice(1, plane, 1));
  }

  /** A region, as `shape` for each matrix of the batch. */
  read(region: Region, shape: Shape, skip = 0): Value {
    const start = this.regions[region] + skip;
    const [real, imag] = this.planes.map((plane) =>
      plane.slice(2, start, elementCount(shape)).reshape([...this.batch, ...shape]),
    );
    return imag ? this.p.complex(real, imag) : real;
  }

  summary(entry: keyof typeof summary): Value {
    return this.read("summary", [], summary[entry]);
  }

  get failed(): Value {
    return this.summary("failed").real.cast("bool");
  }

  /** The first `vectors` rows of `basis`, as columns. */
  basis(vectors: number, length: number): Value {
    return this.read("basis", [vectors, length]).swapAxes(-1, -2);
  }
}

/** Identity matrices, or the leading part of them. */
export function identities(p: PrimitiveBuilder, shape: Shape): Value {
  const [row, column] = [2, 1].map((back) => p.iota(shape, shape.length - back));
  return p.map("equal", row, column).broadcastTo(shape);
}
