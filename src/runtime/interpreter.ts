/**
 * Runs the ops whose work depends on values: branches, loops, and ops of measured size. It queues
 * their parts as eager ops, so the stretches between two decisions are compiled like any others.
 */

import "../transforms/index.ts";
import { releaseAll } from "../core/counted.ts";
import type { Scalar } from "../core/scalar.ts";
import { attributed } from "../core/status.ts";
import { TimeSlice } from "../core/time-slice.ts";
import type { Attrs, Graph } from "../ir/graph.ts";
import { apply } from "../ops/apply.ts";
import { checkArguments } from "../ops/arguments.ts";
import { type Context, runIn, type Tensor } from "../ops/context.ts";
import { hasDynamicOps } from "../ops/dynamic.ts";
import type { Interpreting } from "../ops/interpreting.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp, needsMeasuring, type OpRecord } from "../ops/registry.ts";
import { call } from "../ops/table/control.ts";
import type { EagerContext } from "./eager-context.ts";
import { download } from "./transfer.ts";

export class Interpreter implements Interpreting<OpRecord> {
  constructor(
    readonly context: Context,
    readonly read: (tensor: Tensor) => Promise<Scalar[]>,
    readonly origin: string | undefined = undefined,
  ) {}

  within(context: Context, origin = this.origin): Interpreter {
    return new Interpreter(context, this.read, origin);
  }

  async run(op: OpRecord, inputs: readonly Tensor[], attrs: Attrs): Promise<Tensor[]> {
    if (op.interpret) return op.interpret(this, inputs, attrs);
    const settled = needsMeasuring(op, attrs)
      ? { ...attrs, size: await this.measure(op, inputs, attrs) }
      : attrs;
    return runIn(this.context, this.origin, () => apply(op, inputs, settled));
  }

  async call(graph: Graph, args: readonly Tensor[]): Promise<Tensor[]> {
    if (!hasDynamicOps(graph))
      return runIn(this.context, this.origin, () => call(args, { function: graph }));
    attributed("call", () => checkArguments(graph.parameters, args));
    // Each value is let go after its last use, so that it need not be stored at the next decision.
    const lastUse = new Map(
      graph.nodes.flatMap(({ inputs }, at) => inputs.map((edge) => [edge, at])),
    );
    for (const edge of graph.outputs) lastUse.delete(edge);
    const edges: (Tensor | null)[] = args.map((arg) => arg.retain());
    try {
      for (const [at, { signature, inputs, origin }] of graph.nodes.entries()) {
        const operands = inputs.map((edge) => edges[edge] as Tensor);
        const placed = this.within(onDevice(this.context, signature.device), origin);
        edges.push(...(await placed.run(findOp(signature.op), operands, signature.attrs)));
        for (const edge of inputs.filter((each) => lastUse.get(each) === at)) {
          edges[edge]?.release();
          edges[edge] = null;
        }
      }
      return graph.outputs.map((edge) => (edges[edge] as Tensor).retain());
    } finally {
      releaseAll(edges);
    }
  }

  private async measure(op: OpRecord, inputs: readonly Tensor[], attrs: Attrs): Promise<number> {
    const [size] = runIn(this.context, this.origin, () => [
      attributed(op.name, () => op.measure?.(inputs, attrs) as Tensor),
    ]);
    return Number((await this.read(size).finally(() => size.release()))[0]);
  }
}

/** Reads values in `eager`, and runs ops in `context`, which may be a tape around it. */
export function interpreterOf(
  eager: EagerContext,
  context: Context = eager,
  origin?: string,
): Interpreter {
  const [{ signal }, timeSlice] = [eager, new TimeSlice()];
  const read = async (tensor: Tensor): Promise<Scalar[]> => {
    await timeSlice.yieldIfDue();
    signal.throwIfAborted();
    return (await download(eager, tensor)).values();
  };
  return new Interpreter(context, read, origin);
}
