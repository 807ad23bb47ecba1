/** Traced functions: one trace for each signature, and one command for each call. */

import { scopedDevice } from "./device-scope.ts";
import { exactKey, run, sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { leavesOf, mapLeaves } from "./nest.ts";
import { optionsOf } from "./options.ts";
import { scope } from "./scope.ts";
import { arrayTypes, isSize, type Spec, specKey } from "./spec.ts";
import { Tensor } from "./tensor.ts";
import { requireSync, Trace } from "./trace.ts";
import { Variable } from "./variable.ts";

const mostTraces = 128;

const isData = (leaf: unknown): leaf is Tensor =>
  leaf instanceof Tensor && !(leaf instanceof Variable);

const identities = new WeakMap<object, number>();
let identityCount = 0;

/** What selects a trace: a primitive's value, or an object's identity. */
function selector(leaf: unknown): unknown {
  if (ArrayBuffer.isView(leaf)) throw invalid("function: pass a typed array through asarray first");
  if (Object(leaf) !== leaf) return Object.is(leaf, -0) ? ["-0"] : leaf;
  if (!identities.has(leaf as object)) identities.set(leaf as object, identityCount++);
  return ["object", identities.get(leaf as object)];
}

/** The server would refuse to start the trace, and so run the body's assignments at once. */
function wellFormed({ dtype, shape }: Spec): Spec {
  const isShape = Array.isArray(shape) && shape.every((size) => size === null || isSize(size));
  if (Object.hasOwn(arrayTypes, dtype) && (shape === null || isShape)) return { dtype, shape };
  throw invalid('function: inputSignature needs specs, as in { dtype: "float32", shape: [null] }');
}

/** As from a trace, the results are new tensors even where `f` returns old ones. */
const opByOp = (f: () => unknown): unknown =>
  scope(() =>
    mapLeaves(requireSync(f(), "function"), (leaf) =>
      leaf instanceof Tensor ? run("identity", [leaf]) : leaf,
    ),
  );

export interface FunctionOptions {
  /** A spec for each tensor argument. One trace then serves all sizes that it leaves null. */
  readonly inputSignature?: readonly Spec[];
}

/**
 * Traces `f` into a graph on the server, so that each call is one command. Each new combination of
 * the tensors' specs and the other arguments' values is traced once. Variables are read and assigned
 * on each call. While an argument's spec is pending, and there is no signature, `f` runs op by op.
 */
export function traced<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  options?: FunctionOptions,
): (...args: Args) => Result {
  const { inputSignature } = optionsOf("function", options, ["inputSignature"]);
  const signature = inputSignature?.map(wellFormed);
  const traces = new Map<string, Trace>();
  return (...args) => {
    const leaves = leavesOf(args);
    const operands = leaves.filter(isData);
    const session = sessionOf(leaves);
    const others = mapLeaves(args, (leaf) => (isData(leaf) ? ["tensor"] : selector(leaf)));
    const specs = signature ?? operands.map(({ state }) => state.spec);
    if (specs.length !== operands.length) {
      throw invalid(
        `function: inputSignature needs ${specs.length} tensors, got ${operands.length}`,
      );
    }
    // A trace within a trace may capture tensors that end with the outer one, so none is kept.
    const nested = session.traces.length > 0;
    if (nested || !specs.every((spec) => spec !== undefined))
      return opByOp(() => f(...args)) as Result;

    const key = exactKey([selector(session), scopedDevice(), specs.map(specKey), others]);
    let trace = traces.get(key);
    if (!trace || trace.outcome.error) {
      trace?.dispose();
      trace = new Trace(session, "function", specs, (parameters) =>
        f(...(mapLeaves(args, (leaf) => (isData(leaf) ? parameters.shift() : leaf)) as Args)),
      );
    }
    traces.delete(key);
    traces.set(key, trace);
    if (traces.size > mostTraces) {
      const [[oldestKey, oldest]] = traces;
      traces.delete(oldestKey);
      oldest.dispose();
    }
    return trace.run("call", operands, { function: trace }) as Result;
  };
}
