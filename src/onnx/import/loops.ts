/** The one loop that `Loop`, `Scan` and the recurrent ops are made of. */

import { allAxes, commonShape } from "../../core/shape.ts";
import { formatSpec, sameSpec, type TensorSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { Tensor } from "../../ops/context.ts";
import * as ops from "../../ops/index.ts";
import { applyFunctions, importing } from "./context.ts";
import { dimsOf, filled, greatest, reshaped, scalarOf, sizesIn, vectorOf } from "./sizes.ts";
import { numberIn, type Size, Small } from "./small.ts";

export interface Turn {
  /** Whether to go on. By default, yes. */
  readonly going?: Tensor;
  readonly state: readonly Tensor[];
  /** Each is stacked with those of the other turns. */
  readonly scans: readonly Tensor[];
}

export interface Loop {
  /** The most turns to take. */
  readonly count?: Size;
  readonly going?: Tensor;
  readonly state: readonly Tensor[];
  body(turn: Tensor, going: Tensor, state: readonly Tensor[]): Turn;
}

/** A loop waits for each turn, and ops that are written out fuse. */
const mostUnrolledTurns = 16;

export const yes = new Small("bool", [], [1]);

/** Nothing if the turns are many, or if values decide when they end. */
function unrolled({ count, going = yes, body, ...loop }: Loop): Turn | undefined {
  if (typeof count !== "number" || count < 1 || count > mostUnrolledTurns || numberIn(going) !== 1)
    return undefined;
  const turns: Turn[] = [];
  for (const at of allAxes(count)) {
    turns.push(body(scalarOf(at), yes, (turns.at(-1) ?? loop).state));
    if (numberIn(turns[at].going ?? yes) !== 1) return undefined;
  }
  const { state, scans } = turns[count - 1];
  return { state, scans: scans.map((_, at) => ops.stack(turns.map((turn) => turn.scans[at]))) };
}

/** Traces the body until the specs of its state hold for every turn. */
function settled({ state, body }: Loop): [state: TensorSpec[], scans: readonly Tensor[]] {
  for (let specs: TensorSpec[] = [...state]; ; ) {
    let turn: Turn = { state: [], scans: [] };
    importing().inner([scalarOf(0), yes, ...specs], ([at, going, ...values]) => {
      turn = body(at, going, values);
      return [];
    });
    const next = specs.map(({ dtype, shape }, at) => {
      if (turn.state[at].dtype === dtype)
        return { dtype, shape: commonShape(shape, turn.state[at].shape) };
      throw invalid(
        `a loop value of ${formatSpec(specs[at])} cannot become ${formatSpec(turn.state[at])}`,
      );
    });
    if (next.every((spec, at) => sameSpec(spec, specs[at]))) return [next, turn.scans];
    specs = next;
  }
}

/** A scan grows as a flat vector, beside the shape of its last part, since that may be known only inside. */
function looped(loop: Loop): Turn {
  const [specs, parts] = settled(loop);
  const { count, going = yes, body } = loop;
  const logs = parts.flatMap((part) => [
    filled([0], 0, part),
    vectorOf(dimsOf(part).map((size) => (typeof size === "number" ? size : 0))),
  ]);
  const grown = logs.map((log, at) => (at % 2 ? log : { dtype: log.dtype, shape: [null] }));
  const parameters = [scalarOf(0), yes, ...specs, ...grown];
  const functions = {
    condition: importing().inner(parameters, ([turn, goes]) => [
      count === undefined ? goes : ops.logicalAnd(goes, ops.less(turn, scalarOf(count))),
    ]),
    body: importing().inner(parameters, ([turn, goes, ...values]) => {
      const next = body(turn, goes, values.splice(0, specs.length));
      const longer = next.scans.flatMap((part, at) => [
        ops.concat([values[2 * at], reshaped(part, [-1])]),
        vectorOf(dimsOf(part)),
      ]);
      return [ops.add(turn, 1n), reshaped(next.going ?? goes, []), ...next.state, ...longer];
    }),
  };
  const [turns, , ...results] = applyFunctions(
    "while_loop",
    [scalarOf(0), reshaped(going, []), ...loop.state, ...logs],
    functions,
  );
  const state = results.splice(0, specs.length);
  const length = count !== undefined && !loop.going ? greatest(count, 0) : sizesIn(turns)[0];
  const scans = parts.map((part, at) =>
    reshaped(results[2 * at], [
      length,
      ...sizesIn(results[2 * at + 1]).map((size, axis) => part.shape?.[axis] ?? size),
    ]),
  );
  return { state, scans };
}

/** `loop.going` must be given if the body can end the loop. */
export const repeat = (loop: Loop): Turn => unrolled(loop) ?? looped(loop);
