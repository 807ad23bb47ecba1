/** Traced functions: one trace for each signature, and one command for each call. */

import { scopedDevice } from "./device-scope.ts";
import { exactKey, run, sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { Handle } from "./handle.ts";
import { type Mode, revisions, withDependencies } from "./modes.ts";
import { branchesOf, itemsOf, leavesOf, mapLeaves, mapPlain } from "./nest.ts";
import { copies } from "./nn/tree.ts";
import { optionsOf } from "./options.ts";
import { scope } from "./scope.ts";
import { Session } from "./session.ts";
import { arrayTypes, type DeclaredSpec, isSize, specKey } from "./spec.ts";
import { standIn } from "./stand-ins.ts";
import { Tensor } from "./tensor.ts";
import { requireSync, Trace } from "./trace.ts";
import { Variable } from "./variable.ts";

const mostTraces = 128;

const isData = (leaf: unknown): leaf is Tensor =>
  leaf instanceof Tensor && !(leaf instanceof Variable);

const identities = new WeakMap<object, number>();
let identityCount = 0;

/** What selects a trace: a primitive's value, or an object's identity and all that it shows. */
function selector(leaf: unknown, seen = new Set<unknown>()): unknown {
  if (Object(leaf) !== leaf) return Object.is(leaf, -0) ? ["-0"] : leaf;
  const object = leaf as object;
  if (!identities.has(object)) identities.set(object, identityCount++);
  const isOpaque = seen.has(object) || object instanceof Handle || object instanceof Session;
  seen.add(object);
  const entries = object instanceof Map || object instanceof Set ? [...object.entries()] : [];
  const shown = isOpaque ? [] : [...entries, ...Object.entries(object)].flat();
  return ["object", identities.get(object), shown.map((item) => selector(item, seen))];
}

function argumentSelector(leaf: unknown): unknown {
  if (ArrayBuffer.isView(leaf)) throw invalid("function: pass a typed array through asarray first");
  // A module's gradient is a new object each time, whose tensors are data.
  const copy = copies.get(leaf as object);
  if (copy) return [selector(copy.of), mapPlain(itemsOf(leaf), argumentSelector)];
  return isData(leaf) ? ["tensor"] : selector(leaf);
}

/** In the arguments' nest: the index of a branch, a key, and its new value unless it was deleted. */
type Edit = [branch: number, key: string, value?: unknown];

/** Gives `f`'s result, and what it did to the arrays and plain objects among its arguments. */
function withEdits(f: (...args: never) => unknown, args: unknown): [unknown, Edit[]] {
  const contents = (branch: object): Record<string, unknown> =>
    Array.isArray(branch) ? { ...branch, length: branch.length } : { ...branch };
  const branches = branchesOf(args);
  const before = branches.map(contents);
  const result = requireSync(f(...(args as never)), "function");
  const edits = branches.map(contents).flatMap((now, at) =>
    Object.keys({ ...before[at], ...now })
      .filter((key) => !Object.is(now[key], before[at][key]))
      .map((key): Edit => (key in now ? [at, key, now[key]] : [at, key])),
  );
  return [result, edits];
}

function wellFormed({ dtype, shape }: DeclaredSpec): DeclaredSpec {
  const isOpen = (size: unknown) => size === null || typeof size === "string";
  const isShape = Array.isArray(shape) && shape.every((size) => isOpen(size) || isSize(size));
  if (Object.hasOwn(arrayTypes, dtype) && (shape === null || isShape)) return { dtype, shape };
  throw invalid('function: inputSignature needs specs, as in { dtype: "float32", shape: [null] }');
}

/** As from a trace, the results are new tensors even where `f` returns old ones. */
const opByOp = (f: () => unknown): unknown =>
  scope(() => mapLeaves(f(), (leaf) => (leaf instanceof Tensor ? run("identity", [leaf]) : leaf)));

const guards = new WeakMap<Trace, Iterable<() => void>>();

/** If not, the function is traced again, since it may now use another optimiser. */
function holds(trace: Trace): boolean {
  try {
    for (const check of guards.get(trace) ?? []) check();
    return true;
  } catch {
    return false;
  }
}

export interface FunctionOptions {
  /** A spec for each tensor argument. One trace then serves all sizes that it leaves null or names. */
  readonly inputSignature?: readonly DeclaredSpec[];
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
  // Those of the modules that any of the traces has run.
  const modes = new Set<Mode>();
  return (...args) => {
    const leaves = leavesOf(args);
    const operands = leaves.filter(isData);
    const session = sessionOf(leaves);
    const others = mapPlain(args, argumentSelector);
    const specs = signature ?? operands.map(({ state }) => state.spec);
    if (specs.length !== operands.length) {
      throw invalid(
        `function: inputSignature needs ${specs.length} tensors, got ${operands.length}`,
      );
    }
    // A trace within a trace may capture tensors that end with the outer one, so none is kept.
    const nested = session.traces.length > 0;
    const branches = branchesOf(args);
    const finish = (outcome: unknown) => {
      const [result, edits] = outcome as [Result, Edit[]];
      for (const [at, key, ...value] of edits) {
        if (value.length > 0) [branches[at][key]] = value;
        else delete branches[at][key];
      }
      return result;
    };
    const runOn = (change: (leaf: unknown) => unknown) => withEdits(f, mapLeaves(args, change));
    if (nested || standIn || !specs.every((spec) => spec !== undefined))
      return finish(opByOp(() => runOn((leaf) => leaf)));

    const settings = [selector(session), scopedDevice(), revisions.count];
    const head = exactKey([settings, specs.map(specKey), others]);
    const withModes = () => head + [...modes].map(({ training }) => Number(training)).join("");
    let key = withModes();
    let trace = traces.get(key);
    traces.delete(key);
    if (!trace || trace.outcome.error || !holds(trace)) {
      trace?.dispose();
      const body = (parameters: Tensor[]) =>
        runOn((leaf) => (isData(leaf) ? parameters.shift() : leaf));
      const [made, read] = withDependencies(() => new Trace(session, "function", specs, body));
      guards.set(made, read.guards);
      for (const mode of read.modes.keys()) modes.add(mode);
      // If it has changed a mode, or an object that it was given, only running it again can repeat that.
      const isRepeatable =
        [...read.modes].every(([mode, training]) => mode.training === training) &&
        exactKey(mapPlain(args, argumentSelector)) === exactKey(others);
      [trace, key] = [made, isRepeatable ? withModes() : `${identityCount++}`];
    }
    traces.set(key, trace);
    if (traces.size > mostTraces) {
      const [[oldestKey, oldest]] = traces;
      traces.delete(oldestKey);
      oldest.dispose();
    }
    return finish(trace.run("call", operands, { function: trace }));
  };
}
