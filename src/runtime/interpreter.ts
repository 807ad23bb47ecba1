/**
 * Runs the ops whose work depends on values: branches, loops, and ops of measured size. It queues
 * their parts as eager ops, so the stretches between two decisions are compiled like any others.
 */

import { Tape } from "../autodiff/tape.ts";
import { TapeContext } from "../autodiff/tape-context.ts";
import { releaseAll } from "../core/counted.ts";
import type { Scalar } from "../core/scalar.ts";
import { attributed } from "../core/status.ts";
import type { Attrs, Graph } from "../ir/graph.ts";
import { apply } from "../ops/apply.ts";
import { type Context, runIn, type Tensor } from "../ops/context.ts";
import { hasDynamicOps, isLong } from "../ops/dynamic.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp, needsMeasuring } from "../ops/registry.ts";
import { identity } from "../ops/table/arrays/structure.ts";
import { agreed, call } from "../ops/table/control.ts";
import { partitioned } from "./partition.ts";
import { TimeSlice } from "./time-slice.ts";

type Origin = string | undefined;

/** Of the eager context that the ops end up in. */
interface Queue {
  /** Waits for a rank-0 tensor's value. */
  readScalar(tensor: Tensor): Promise<Scalar>;
  /** Runs what has been queued, and rejects if the work has been cancelled. */
  drain(): Promise<void>;
}

/** Arguments are borrowed and results are owned, as with a context. */
export class Interpreter {
  private readonly timeSlice = new TimeSlice();

  constructor(
    private readonly context: Context,
    private readonly queue: Queue,
  ) {}

  async run(
    op: string,
    attrs: Attrs,
    inputs: readonly Tensor[],
    origin: Origin,
  ): Promise<Tensor[]> {
    const graph = (name: string) => attrs[name] as Graph;
    switch (op) {
      case "call":
        return this.call(graph("function"), inputs, origin);
      case "cond":
        return this.call(
          graph((await this.queue.readScalar(inputs[0])) ? "if_true" : "if_false"),
          inputs.slice(1),
          origin,
        );
      case "while_loop":
        return this.loop(graph("condition"), graph("body"), inputs, origin);
      case "vjp":
        return this.vjp(
          graph("function"),
          attrs.sources as number[],
          attrs.targets as number[],
          inputs,
          origin,
        );
      default: {
        const record = findOp(op);
        const settled = needsMeasuring(record, attrs)
          ? { ...attrs, size: await this.measure(op, attrs, inputs, origin) }
          : attrs;
        return runIn(this.context, origin, () => apply(record, inputs, settled));
      }
    }
  }

  async measure(
    op: string,
    attrs: Attrs,
    inputs: readonly Tensor[],
    origin: Origin,
  ): Promise<number> {
    const [size] = runIn(this.context, origin, () => [
      attributed(op, () => findOp(op).measure?.(inputs, attrs) as Tensor),
    ]);
    return Number(await this.queue.readScalar(size).finally(() => size.release()));
  }

  private async call(whole: Graph, args: readonly Tensor[], origin: Origin): Promise<Tensor[]> {
    const inParts = isLong(whole);
    if (!inParts && !hasDynamicOps(whole))
      return runIn(this.context, origin, () => call(args, { function: whole }));
    const graph = inParts ? partitioned(whole) : whole;
    // Each value is let go after its last use, so that it need not be stored at the next decision.
    const lastUse = new Map(
      graph.nodes.flatMap(({ inputs }, at) => inputs.map((edge) => [edge, at])),
    );
    for (const edge of graph.outputs) lastUse.delete(edge);
    const edges: (Tensor | null)[] = args.map((arg) => arg.retain());
    try {
      for (const [at, { signature, inputs, origin: own }] of graph.nodes.entries()) {
        const operands = inputs.map((edge) => edges[edge] as Tensor);
        const scoped = onDevice(this.context, signature.device);
        const placed = scoped === this.context ? this : new Interpreter(scoped, this.queue);
        edges.push(...(await placed.run(signature.op, signature.attrs, operands, own ?? origin)));
        for (const edge of inputs.filter((each) => lastUse.get(each) === at)) {
          edges[edge]?.release();
          edges[edge] = null;
        }
        if (inParts) await this.queue.drain().then(() => this.timeSlice.yieldIfDue());
      }
      return graph.outputs.map((edge) => (edges[edge] as Tensor).retain());
    } finally {
      releaseAll(edges);
    }
  }

  private async loop(
    condition: Graph,
    body: Graph,
    args: readonly Tensor[],
    origin: Origin,
  ): Promise<Tensor[]> {
    const state = args.slice(0, body.outputs.length).map((arg) => arg.retain());
    const fixed = args.slice(state.length);
    const replaceLast = (values: Tensor[]) =>
      releaseAll(state.splice(state.length - values.length, values.length, ...values));
    try {
      for (;;) {
        const [predicate, ...updates] = await this.call(condition, [...state, ...fixed], origin);
        replaceLast(updates);
        if (!(await this.queue.readScalar(predicate).finally(() => predicate.release()))) break;
        replaceLast(await this.call(body, [...state, ...fixed], origin));
        agreed("loop value", args.slice(0, state.length), state);
        await this.timeSlice.yieldIfDue();
      }
      return state.map((value) => value.retain());
    } finally {
      releaseAll(state);
    }
  }

  private async vjp(
    graph: Graph,
    sources: number[],
    targets: number[],
    args: readonly Tensor[],
    origin: Origin,
  ): Promise<Tensor[]> {
    const { context } = this;
    const tape = new Tape();
    // Copies, since one tensor may be several arguments, each with a gradient of its own.
    const primals = runIn(context, origin, () =>
      args.slice(0, graph.parameters.length).map((arg) => identity(arg)),
    );
    const held = [tape, ...primals];
    try {
      for (const at of sources) tape.watch(primals[at]);
      const results = await new Interpreter(new TapeContext(context, tape), this.queue).call(
        graph,
        primals,
        origin,
      );
      held.push(...results);
      const request = {
        targets: targets.map((at) => results[at]),
        sources: sources.map((at) => primals[at]),
        outputGradients: args.slice(primals.length),
        unconnected: "zero" as const,
      };
      return tape.gradient(context, request, origin) as Tensor[];
    } finally {
      releaseAll(held);
    }
  }
}
