/** The discrete Fourier transform along one axis, by a device's own routines if it has them. */

import { complexOf } from "../../core/dtype.ts";
import { allAxes, elementCount } from "../../core/shape.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import { resized } from "../resize.ts";
import type { Value } from "../value.ts";
import { type Dft, halfOf } from "./dft.ts";
import { transformColumns } from "./matrices.ts";
import { byRoutines, fitsOnePass } from "./passes.ts";

/** Each entry of half a spectrum stands for its mirror image too, unless it is its own. */
export function mirrored(p: PrimitiveBuilder, x: Value, axis: number, length: number): Value {
  const half = resized(p, x, axis, halfOf(length));
  const twice = p.map("multiply", p.iota(half.shape, axis), 2);
  const isAlone = p.map("or", p.map("equal", twice, 0), p.map("equal", twice, length));
  return p.map("select", isAlone, half.real.cast(half.dtype), p.map("add", half, half));
}

/** Applies `change` to the matrix whose columns run along `axis`. */
function alongAxis(x: Value, axis: number, change: (columns: Value) => Value): Value {
  const others = allAxes(x.rank).filter((other) => other !== axis);
  const [order, rest] = [[axis, ...others], others.map((other) => x.shape[other])];
  const changed = change(x.permute(order).reshape([x.shape[axis], elementCount(rest)]));
  const back = allAxes(x.rank).map((at) => order.indexOf(at));
  return changed.reshape([changed.shape[0], ...rest]).permute(back);
}

/** `x` has a float or complex dtype. */
export function transformed(p: PrimitiveBuilder, x: Value, dft: Dft): Value {
  const { axis, length, sign, kept, divisor, isHalf } = dft;
  const complex = x.cast(complexOf(x.dtype));
  const hasRoutines = p.abilities.fourier && x.count > 0 && length > 1;
  if (isHalf && !(hasRoutines && fitsOnePass(length)))
    return transformed(p, mirrored(p, complex, axis, length), { ...dft, isHalf: false }).real;
  if (hasRoutines) return byRoutines(p, isHalf ? complex : x, dft);
  return alongAxis(complex, axis, (columns) => {
    const wanted = transformColumns(p, resized(p, columns, 0, length), sign).slice(0, 0, kept);
    return divisor === 1 ? wanted : p.eachPart(wanted, (part) => p.map("divide", part, divisor));
  });
}
