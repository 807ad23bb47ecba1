/** What an all-reduce computes before and after its exchange. Small tensors travel as one. */

import { bytesOf, type DType, dtypeOfSize, isFloat, kindOf, widened } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import type { Tensor } from "../../ops/context.ts";
import { slice } from "../../ops/table/arrays/indexing.ts";
import { concat } from "../../ops/table/arrays/manipulation.ts";
import { castTo, reshape } from "../../ops/table/arrays/structure.ts";
import { add, divide } from "../../ops/table/elementwise/arithmetic.ts";
import { isnan } from "../../ops/table/elementwise/floating-point.ts";
import { logicalNot, where } from "../../ops/table/elementwise/logic.ts";
import type { Reduction } from "./ops.ts";

/** From here on, two more passes over a tensor cost more than a call of its own. */
const aloneFromBytes = 512 << 10;
const mostBufferBytes = 16 << 20;

export const rowsOf = (x: Tensor, start: number, count: number): Tensor =>
  slice(x, { axes: [0], starts: [start], stops: [start + count], steps: [1] });

/** MPICH 4.0 compares unsigned integers as signed ones, so they travel shifted into that range. */
function converted(x: Tensor, dtype: DType): Tensor {
  const shift = (unsigned: Tensor) => add(unsigned, 1n << BigInt(8 * bytesOf(dtype) - 1));
  if (dtype === x.dtype) return x;
  if (kindOf(x.dtype) === "unsigned") return castTo(shift(x), dtype);
  return kindOf(dtype) === "unsigned" ? shift(castTo(x, dtype)) : castTo(x, dtype);
}

/** The indices of the tensors that travel together. It follows from the specs, so members agree. */
function buffersOf(specs: readonly KnownSpec[]): number[][] {
  const buffers: number[][] = [];
  const open = new Map<DType, { indices: number[]; bytes: number }>();
  for (const [at, spec] of specs.entries()) {
    const bytes = byteSize(spec);
    let buffer = open.get(spec.dtype);
    if (bytes >= aloneFromBytes || !buffer || buffer.bytes + bytes > mostBufferBytes) {
      buffer = { indices: [], bytes: 0 };
      buffers.push(buffer.indices);
      if (bytes < aloneFromBytes) open.set(spec.dtype, buffer);
    }
    buffer.indices.push(at);
    buffer.bytes += bytes;
  }
  return buffers;
}

export class Packing {
  private readonly buffers: number[][];
  /** The inputs as they travel, and then a flag for each of `flagged`. */
  private readonly sent: KnownSpec[];
  /** MPI's least and greatest lose a NaN, so where the NaNs are is reduced as well. */
  private readonly flagged: number[];

  constructor(
    private readonly specs: readonly KnownSpec[],
    private readonly reduction: Reduction,
    private readonly members: number,
  ) {
    const orders = reduction === "min" || reduction === "max";
    this.flagged = specs.flatMap(({ dtype }, at) => (orders && isFloat(dtype) ? [at] : []));
    const sentAs = (dtype: DType) =>
      orders && kindOf(dtype) === "unsigned"
        ? (dtypeOfSize("signed", bytesOf(dtype)) as DType)
        : widened(dtype);
    this.sent = [
      ...specs.map(({ dtype, shape }) => ({ dtype: sentAs(dtype), shape })),
      ...this.flagged.map((at) => ({ dtype: "int8" as const, shape: specs[at].shape })),
    ];
    this.buffers = buffersOf(this.sent);
  }

  /** Whether each tensor travels alone and as it is, and comes back as the result. */
  get isNeedless(): boolean {
    const { specs, sent, buffers, reduction } = this;
    const isAsGiven = sent.every(({ dtype }, at) => dtype === specs[at]?.dtype);
    return isAsGiven && buffers.length === specs.length && reduction !== "mean";
  }

  pack(xs: readonly Tensor[]): Tensor[] {
    const flags = this.flagged.map((at) => this.flipped(isnan(xs[at])));
    const sent = [...xs, ...flags].map((x, at) => converted(x, this.sent[at].dtype));
    return this.buffers.map((indices) =>
      indices.length === 1
        ? sent[indices[0]]
        : concat(
            indices.map((at) => sent[at]),
            { axis: null },
          ),
    );
  }

  unpack(reduced: readonly Tensor[]): Tensor[] {
    const results: Tensor[] = [];
    for (const [buffer, indices] of this.buffers.entries()) {
      let start = 0;
      for (const at of indices) {
        const { shape } = this.sent[at];
        const whole = reduced[buffer];
        results[at] =
          indices.length === 1
            ? whole
            : reshape(rowsOf(whole, start, elementCount(shape)), { shape });
        start += elementCount(shape);
      }
    }
    for (const [index, at] of this.flagged.entries()) {
      const hadNan = this.flipped(castTo(results[this.specs.length + index], "bool"));
      results[at] = where(hadNan, Number.NaN, results[at]);
    }
    return this.specs.map(({ dtype }, at) =>
      converted(this.reduction === "mean" ? divide(results[at], this.members) : results[at], dtype),
    );
  }

  /** A flag must win the reduction. */
  private flipped(flag: Tensor): Tensor {
    return this.reduction === "min" ? logicalNot(flag) : flag;
  }
}
