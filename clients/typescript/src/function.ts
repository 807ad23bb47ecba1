/** Traced functions: one trace for each signature, and one command for each call. */

import type { Outcome } from "./channel.ts";
import { exactKey, runMany, sessionOf } from "./dispatch.ts";
import { callSite, invalid } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesOf, mapLeaves } from "./nest.ts";
import { scope, scopeFor } from "./scope.ts";
import type { Session } from "./session.ts";
import { type Spec, specKey } from "./spec.ts";
import { Tensor } from "./tensor.ts";
import { Variable } from "./variable.ts";

const mostTraces = 128;
const tensorResult = Symbol();

const isData = (leaf: unknown): leaf is Tensor =>
  leaf instanceof Tensor && !(leaf instanceof Variable);

/** A function on the server, and the nest of what its source returned. */
class Trace extends Handle {
  readonly outcome: Outcome = {};
  private layout: unknown;

  constructor(session: Session, specs: readonly Spec[], body: (parameters: Tensor[]) => unknown) {
    const { channel, traces } = session;
    super(session, channel.reserveIds());
    const site = callSite();
    const first = channel.reserveIds(specs.length);
    const outputs = [this.outcome];
    channel.post({ command: ["trace", first, specs], site, outputs });
    traces.push(this.outcome);
    scope(() => {
      try {
        const parameters = specs.map((spec, at) => new Tensor(session, first + at, { spec }));
        for (const parameter of parameters) scopeFor()?.add(parameter);
        const results = this.keepLayout(body(parameters));
        const ids = results.map((result) => result.idIn(session, "trace"));
        const inputs = [this.outcome, ...results.map(({ state }) => state)];
        const command = ["end_trace", this.idIn(session, "trace"), ids];
        channel.post({ command, site, inputs, outputs });
      } catch (error) {
        channel.post({ command: ["abandon_trace"] });
        throw error;
      } finally {
        traces.pop();
      }
    });
  }

  call(operands: readonly Tensor[]): unknown {
    const { session, layout, outcome } = this;
    const attrs = { function: this.idIn(session, "call") };
    const count = leavesOf(layout).filter((leaf) => leaf === tensorResult).length;
    const outputs = runMany("call", operands, attrs, count, session, outcome).values();
    return mapLeaves(layout, (leaf) => (leaf === tensorResult ? outputs.next().value : leaf));
  }

  /** Gives the tensors among the results. */
  private keepLayout(returned: unknown): Tensor[] {
    if (returned instanceof Promise) throw invalid("trace: the function cannot be async");
    const results: Tensor[] = [];
    this.layout = mapLeaves(returned, (leaf) => {
      if (!(leaf instanceof Tensor)) return leaf;
      results.push(leaf instanceof Variable ? leaf.readValue() : leaf);
      return tensorResult;
    });
    return results;
  }
}

const identities = new WeakMap<object, number>();
let identityCount = 0;

/** What selects a trace: a primitive's value, or an object's identity. */
function selector(leaf: unknown): unknown {
  if (ArrayBuffer.isView(leaf)) throw invalid("trace: pass a typed array through asarray first");
  if (Object(leaf) !== leaf) return Object.is(leaf, -0) ? ["-0"] : leaf;
  if (!identities.has(leaf as object)) identities.set(leaf as object, identityCount++);
  return ["object", identities.get(leaf as object)];
}

export interface TraceOptions {
  /** A spec for each tensor argument. One trace then serves all sizes that it leaves null. */
  readonly inputSignature?: readonly Spec[];
}

/**
 * Traces `f` into a graph on the server, so that each call is one command. Each new combination of
 * the tensors' specs and the other arguments' values is traced once. Variables are read and assigned
 * on each call. While an argument's spec is pending, and there is no signature, `f` runs op by op.
 */
export function trace<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  { inputSignature }: TraceOptions = {},
): (...args: Args) => Result {
  const traces = new Map<string, Trace>();
  return (...args) => {
    const leaves = leavesOf(args);
    const operands = leaves.filter(isData);
    const specs = inputSignature ?? operands.map(({ state }) => state.spec);
    if (specs.length !== operands.length)
      throw invalid(`trace: inputSignature needs ${specs.length} tensors, got ${operands.length}`);
    if (!specs.every((spec) => spec !== undefined)) return scope(() => f(...args));

    const session = sessionOf(leaves);
    const others = mapLeaves(args, (leaf) => (isData(leaf) ? ["tensor"] : selector(leaf)));
    const key = exactKey([selector(session), specs.map(specKey), others]);
    let traced = traces.get(key);
    if (!traced || traced.outcome.error) {
      traced?.dispose();
      traced = new Trace(session, specs, (parameters) =>
        f(...(mapLeaves(args, (leaf) => (isData(leaf) ? parameters.shift() : leaf)) as Args)),
      );
    }
    traces.delete(key);
    traces.set(key, traced);
    if (traces.size > mostTraces) {
      const [[oldestKey, oldest]] = traces;
      traces.delete(oldestKey);
      oldest.dispose();
    }
    return traced.call(operands) as Result;
  };
}
