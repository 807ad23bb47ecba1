/** Moves a vector of signals between memory, where a number's parts are adjacent, and lanes. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import { transposed } from "../matmul/panels.ts";

export interface Memory {
  readonly start: Pointer;
  /** Whether each signal is a dense row. Otherwise they are columns, side by side. */
  readonly isRows: boolean;
  /** In reals, from one row to the next. */
  readonly stride: Expr;
  /** Of each signal, in elements of `parts` reals. */
  readonly length: Expr;
  readonly parts: number;
  readonly lanes: number;
  /** How many signals there are from `start` on. Later lanes touch no other memory. */
  readonly signals: Expr;
}

export const split = ([a, b]: readonly Expr[]): Expr[] =>
  b
    ? [0, 1].map((part) =>
        a.shuffle(
          allAxes(a.lanes).map((lane) => 2 * lane + part),
          b,
        ),
      )
    : [a];

export function joined([re, im]: readonly Expr[]): Expr[] {
  if (!im) return [re];
  const { lanes } = re;
  const picks = allAxes(2 * lanes).map((at) => (at % 2) * lanes + (at >> 1));
  return [picks.slice(0, lanes), picks.slice(lanes)].map((half) => re.shuffle(half, im));
}

/** A CPU foresees neither long strides nor so many streams. */
const [rowsAhead, realsAhead] = [12, 32];

function forEachRow(code: LoopBuilder, memory: Memory, body: (at: Expr, row: Pointer) => void) {
  const { start, stride, length, parts, lanes } = memory;
  code.for(0, length, 1, (at) => {
    const row = start.plus(at.mul(stride));
    for (const part of allAxes(parts)) row.prefetch(stride.mul(rowsAhead).add(part * lanes));
    body(at, row);
  });
}

/** A square is a vector of each signal. `count` is how many reals are left in each. */
function forEachSquare(
  code: LoopBuilder,
  memory: Memory,
  body: (first: Expr, corner: Pointer, count: Expr) => void,
) {
  const { start, stride, length, parts, lanes } = memory;
  code.for(0, length, lanes / parts, (first) => {
    const corner = start.plus(first.mul(parts));
    for (const lane of allAxes(lanes)) corner.prefetch(stride.mul(lane).add(realsAhead));
    body(first, corner, length.sub(first).mul(parts));
  });
}

/** Gives `take` each element's parts. After a row it may give zeros, up to a whole vector. */
export function read(code: LoopBuilder, memory: Memory, take: (at: Expr, parts: Expr[]) => void) {
  const { stride, parts, lanes, signals } = memory;
  if (!memory.isRows) {
    forEachRow(code, memory, (at, row) => {
      const vectors = allAxes(parts).map((part) =>
        row.load(part * lanes, lanes, { count: signals.mul(parts).sub(part * lanes) }),
      );
      take(at, split(vectors));
    });
    return;
  }
  forEachSquare(code, memory, (first, corner, count) => {
    const square = transposed(
      allAxes(lanes).map((lane) =>
        corner.load(signals.sub(1).min(lane).mul(stride), lanes, { count }),
      ),
    );
    for (const at of allAxes(lanes / parts))
      take(first.add(at), square.slice(at * parts, (at + 1) * parts));
  });
}

/** Asks `give` for each element's parts. */
export function write(code: LoopBuilder, memory: Memory, give: (at: Expr) => Expr[]): void {
  const { stride, length, parts, lanes, signals } = memory;
  if (!memory.isRows) {
    forEachRow(code, memory, (at, row) => {
      for (const [part, vector] of joined(give(at)).entries())
        row.store(part * lanes, vector, { count: signals.mul(parts).sub(part * lanes) });
    });
    return;
  }
  forEachSquare(code, memory, (first, corner, count) => {
    const square = allAxes(lanes / parts).flatMap((at) => give(first.add(at).min(length.sub(1))));
    for (const [lane, row] of transposed(square).entries())
      code.if(signals.gt(lane), () => corner.store(stride.mul(lane), row, { count }));
  });
}
