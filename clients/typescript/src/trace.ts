/** One run of a function, kept as a graph on the server. */

import { runMany } from "./dispatch.ts";
import { callSite, invalid } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesOf, mapLeaves } from "./nest.ts";
import { owned, scope } from "./scope.ts";
import type { Session } from "./session.ts";
import { type DeclaredSpec, specOf } from "./spec.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import { Variable } from "./variable.ts";
import type { Outcome } from "./wire/channel.ts";

const tensorResult = Symbol("tensor");

export function requireSync<T>(result: T, action: string): T {
  if (result instanceof Promise) throw invalid(`${action}: the function cannot be async`);
  return result;
}

export class Trace extends Handle {
  readonly outcome: Outcome = {};
  /** What the function returned, with a mark in place of each tensor. */
  layout: unknown;

  /** A tensor among `parameters` stands for its spec, which may be pending. */
  constructor(
    session: Session,
    private readonly action: string,
    parameters: readonly (DeclaredSpec | Tensor)[],
    body: (parameters: Tensor[]) => unknown,
  ) {
    const { channel, traces } = session;
    const specs = parameters.map((x) => (x instanceof Tensor ? x.idIn(session, action) : x));
    super(session, channel.reserveIds());
    const site = callSite();
    const first = channel.reserveIds(specs.length);
    const outputs = [this.outcome];
    const sources = parameters.map((x) => (x instanceof Tensor ? x.state : { spec: specOf(x) }));
    channel.post({ command: ["trace", first, specs], site, outputs });
    traces.push(this.outcome);
    scope(() => {
      try {
        const given = sources.map((state, at) => owned(new Tensor(session, first + at, state)));
        const results = this.keepLayout(requireSync(body(given), action));
        const ids = results.map((result) => result.idIn(session, action));
        const inputs = [this.outcome, ...sources, ...results.map(({ state }) => state)];
        const command = ["end_trace", this.idIn(session, action), ids];
        channel.post({ command, site, inputs, outputs });
      } catch (error) {
        channel.post({ command: ["abandon_trace"] });
        throw error;
      } finally {
        traces.pop();
      }
    });
  }

  /** Runs an op whose results are nested as this function's are. `functions` are attrs too. */
  run(
    op: string,
    operands: readonly TensorLike[],
    functions: Record<string, Trace>,
    attrs = {},
  ): unknown {
    const { session, layout, action } = this;
    const traces = Object.entries(functions);
    const ids = Object.fromEntries(traces.map(([name, f]) => [name, f.idIn(session, action)]));
    const count = leavesOf(layout).filter((leaf) => leaf === tensorResult).length;
    const callees = traces.map(([, { outcome }]) => outcome);
    const outputs = runMany(op, operands, { ...ids, ...attrs }, count, session, callees).values();
    return mapLeaves(layout, (leaf) => (leaf === tensorResult ? outputs.next().value : leaf));
  }

  /** Gives the tensors among the results. */
  private keepLayout(returned: unknown): Tensor[] {
    const results: Tensor[] = [];
    this.layout = mapLeaves(returned, (leaf) => {
      if (!(leaf instanceof Tensor)) return leaf;
      results.push(leaf instanceof Variable ? leaf.readValue() : leaf);
      return tensorResult;
    });
    return results;
  }
}
