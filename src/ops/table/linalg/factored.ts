/** Lowers a factorisation to its routine, and reads the parts of the answer as views. */

import { isComplex } from "../../../core/dtype.ts";
import { allAxes, elementCount, type Shape } from "../../../core/shape.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { type Factorization, layoutOf, type Region, summary } from "../../../ir/factorization.ts";
import type { Value } from "../../../ir/value.ts";

interface Options {
  readonly vectors?: number;
  /** The right-hand sides of a system, with the same batch. */
  readonly rightSides?: Value;
}

export class Factored {
  private readonly batch: Shape;
  private readonly regions: ReturnType<typeof layoutOf>["regions"];
  private readonly planes: Value[];

  /** Empty matrices give zeros everywhere. */
  constructor(
    private readonly p: PrimitiveBuilder,
    method: Factorization["method"],
    x: Value,
    { vectors = 0, rightSides }: Options = {},
  ) {
    const inputs = rightSides?.count ? [x, rightSides] : [x];
    const hasParts = method === "eig" || inputs.some(({ dtype }) => isComplex(dtype));
    const [rows, own] = x.shape.slice(-2);
    const columns = own + (method === "inverse" ? own : (rightSides?.shape.at(-1) ?? 0));
    const job = { method, planes: hasParts ? 2 : 1, rows, columns, vectors };
    const { words, regions } = layoutOf(job);
    this.batch = x.shape.slice(0, -2);
    this.regions = regions;
    const count = elementCount(this.batch);
    const operands = inputs
      .flatMap((input) => (hasParts ? [input.real, input.imag] : [input]))
      .map((part) => (part.dtype === "float32" ? part : part.cast("float64")))
      .map((part) => part.reshape([count, ...part.shape.slice(-2)]));
    const shape = [count, job.planes, words];
    const packed =
      x.count === 0
        ? p.full(shape, 0, "float64")
        : p.routine({ kind: "factorize", job }, operands, { dtype: "float64", shape });
    this.planes = allAxes(job.planes).map((plane) => packed.slice(1, plane, 1));
  }

  /** A region, as a matrix for each one of the batch. */
  read(region: Region): Value {
    const { start, rows, columns, rowStride } = this.regions[region];
    const [real, imag] = this.planes.map((plane) =>
      plane
        .slice(2, start, rows * rowStride)
        .reshape([...this.batch, rows, rowStride])
        .slice(this.batch.length + 1, 0, columns),
    );
    return imag ? this.p.complex(real, imag) : real;
  }

  get values(): Value {
    return this.read("values").reshape([...this.batch, this.regions.values.columns]);
  }

  summary(entry: keyof typeof summary): Value {
    return this.read("summary")
      .slice(this.batch.length + 1, summary[entry], 1)
      .reshape(this.batch);
  }

  get failed(): Value {
    return this.summary("failed").real.cast("bool");
  }

  /** The rows of `basis`, as columns. */
  get basis(): Value {
    return this.read("basis").swapAxes(-1, -2);
  }
}

const indicesOf = (p: PrimitiveBuilder, shape: Shape): Value[] =>
  [2, 1].map((back) => p.iota(shape, shape.length - back));

/** Identity matrices, or the leading part of them. */
export function identities(p: PrimitiveBuilder, shape: Shape): Value {
  const [row, column] = indicesOf(p, shape);
  return p.map("equal", row, column).broadcastTo(shape);
}

export function lowerTriangle(p: PrimitiveBuilder, x: Value): Value {
  const [row, column] = indicesOf(p, x.shape);
  return p.map("select", p.map("less", row, column), 0, x);
}
