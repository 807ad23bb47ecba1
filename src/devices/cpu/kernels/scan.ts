/**
 * Running sums and products. Each column goes in order, so threads cannot change the result.
 *
 *     for (o, c) {
 *       result[o][0][c] = total = given[o][0][c];
 *       for (i = 1; i < length; i++) result[o][i][c] = total = fn(total, given[o][i][c]);
 *     }
 */

import type { Expr, LoopBuilder } from "../../../compiler/loop/builder.ts";
import { roundingError } from "../../../compiler/maths/summation.ts";
import type { DType } from "../../../core/dtype.ts";
import type { PrimitiveNode, Scanner } from "../../../ir/primitives.ts";
import { lanesFor } from "./fused.ts";
import {
  forEachVector,
  Layout,
  placesOf,
  routine,
  type Step,
  type StepContext,
  tiled,
} from "./step.ts";

const tileElements = 8192;
const tileColumns = 64;

/** Starts an accumulator at the first element. The result takes each next one and gives the total. */
function accumulate(code: LoopBuilder, fn: Scanner, first: Expr): (next: Expr) => Expr {
  const { dtype } = first;
  // Float sums carry more bits than they store, so that long ones do not drift.
  const total = code.mutable(fn === "add" && dtype === "float32" ? first.to("float64") : first);
  if (fn === "multiply" || dtype !== "float64") {
    return (next) => {
      total.set(fn === "add" ? total.add(next.to(total.dtype)) : total.mul(next));
      return total.to(dtype);
    };
  }
  const lost = code.mutable(first.like(0));
  return (next) => {
    const sum = total.add(next);
    lost.set(lost.add(roundingError(total, next, sum)));
    total.set(sum);
    return lost.lt(0).or(lost.gt(0)).select(sum.add(lost), sum);
  };
}

const layout = new Layout({
  sizes: ["outer", "length", "inner", "tileOuter"],
  buffers: ["given", "result"],
  cursors: ["firstOuter", "firstColumn"],
});

function scanSource(fn: Scanner, dtype: DType, lanes: number) {
  return routine(`scan ${fn} ${dtype} ${lanes}`, (code) => {
    const { outer, length, inner, tileOuter } = layout.sizes(code);
    const { given, result } = layout.pointers(code, { given: dtype, result: dtype });
    const slabSize = length.mul(inner);
    layout.forEachTile(code, ({ firstOuter, firstColumn }) => {
      code.for(firstOuter, firstOuter.add(tileOuter).min(outer), 1, (slab) => {
        forEachVector(code, inner.sub(firstColumn).min(tileColumns), lanes, (column, count) => {
          const offset = slab.mul(slabSize).add(firstColumn).add(column);
          const [from, to] = [given.plus(offset), result.plus(offset)];
          const first = from.load(0, lanes, { count });
          to.store(0, first, { count });
          const take = accumulate(code, fn, first);
          code.for(inner, slabSize, inner, (at) =>
            to.store(at, take(from.load(at, lanes, { count })), { count }),
          );
        });
      });
    });
  });
}

export function scanStep(node: PrimitiveNode, fn: Scanner, context: StepContext): Step {
  const [outer, length, inner] = node.operands[0].view.shape;
  const lanes = inner === 1 ? 1 : lanesFor([node.dtype, "float64"], context.target);
  const tileOuter = Math.ceil(tileElements / (length * Math.min(inner, tileColumns)));
  const [given, result] = placesOf(node, context);
  const launch = layout.write({
    sizes: { outer, length, inner, tileOuter },
    places: { given, result },
    grid: [
      tiled({ extent: inner, size: tileColumns, strides: { firstColumn: 1 } }),
      tiled({ extent: outer, size: tileOuter, strides: { firstOuter: 1 } }),
    ],
  });
  const nanoseconds = 2 * outer * length * Math.ceil(inner / lanes);
  return { ...launch, source: scanSource(fn, node.dtype, lanes), nanoseconds };
}
