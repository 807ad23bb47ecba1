/** Eager ops that have been checked but not run, and their form as a graph. */

import type { Assignment } from "../compiler/commit.ts";
import type { Encoding } from "../core/encoding.ts";
import { byteSize, type KnownSpec, sameSpec } from "../core/spec.ts";
import { Graph, type GraphNode, type Signature } from "../ir/graph.ts";
import { findOp } from "../ops/registry.ts";
import { prepare } from "../ops/signature.ts";
import type { Data, LogicalDevice } from "./delegate.ts";
import { Encoded } from "./encoded.ts";
import { Growable } from "./growable.ts";
import type { EagerVariable, Handle } from "./handle.ts";
import { Payload, Storage } from "./memory-account.ts";
import type { KeyedGraph } from "./planning/plan-cache.ts";

/** Holds a reference to each input, and none to its outputs. */
export interface PendingOp {
  readonly signature: Signature;
  readonly inputs: readonly Handle[];
  readonly outputs: readonly Handle[];
  readonly origin: string | undefined;
  /** Where it runs. */
  readonly target: LogicalDevice;
  /** If that is the CPU standing in for another device, why. */
  readonly lack: string | undefined;
}

/** The values that a step's variables will have if nothing fails. */
export type NewValues = ReadonlyMap<EagerVariable, Handle>;

export const isSound = (newValues: NewValues | undefined): boolean =>
  ![...(newValues?.values() ?? [])].some(({ failure }) => failure);

export interface PendingGraph extends KeyedGraph {
  readonly parameters: readonly Handle[];
  /** Of each parameter. */
  readonly contents: readonly Data[];
  /** Given if the plan may write them over the variables' old ones. */
  readonly newValues: NewValues | undefined;
  /** The outputs that something other than these ops still refers to. The rest are never stored. */
  readonly live: readonly Handle[];
  /** By parameter, the variables whose buffers the plan may write their new values to. */
  readonly variables: ReadonlyMap<number, EagerVariable>;
  /** The parameters that are given as their whole buffers. The graph begins with a slice of each. */
  readonly growables: ReadonlyMap<number, Growable>;
  /** Good only until the next call of `pendingGraph`, as it reads the handles' marks. */
  build(withOrigins?: boolean): Graph;
}

/** Writing a smaller buffer in place saves less than the extra plans would cost. */
const inPlaceFromElements = 1024;

/** Whether the buffer is the device's to write, and only `holders` tensors refer to it. */
function isWritable(
  { contents, elementCount }: Handle,
  target: LogicalDevice,
  holders: number,
): boolean {
  if (!(contents instanceof Payload) || contents.mirrors || contents.references !== holders)
    return false;
  const storage = contents instanceof Growable ? contents.storage : contents;
  if (!(storage instanceof Storage) || target.kind !== "local") return false;
  const isOwn = storage === contents || storage.references === 1;
  return isOwn && target.holds(storage) && !!storage.account && elementCount >= inPlaceFromElements;
}

const isUsedUp = ({ references, uses }: Handle): boolean => references === uses;

function sliceOfBuffer({ dtype, shape }: KnownSpec, axis: number, capacity: number): Signature {
  const attrs = { axes: [axis], starts: [null], stops: [shape[axis]], steps: [1] };
  return prepare(findOp("slice"), attrs, [{ dtype, shape: shape.with(axis, capacity) }], "float32");
}

let lastMark = 0;

export interface Allowances {
  /** Given if the plan may write them over the variables' old ones. */
  readonly newValues?: NewValues;
  /** Room to grow is given only if there is memory to spare. */
  readonly spareBytes: number;
}

export function pendingGraph(ops: readonly PendingOp[], allowances: Allowances): PendingGraph {
  const { newValues, spareBytes } = allowances;
  const mark = ++lastMark;
  const [{ target }] = ops;
  const parameters: Handle[] = [];
  const made: Handle[] = [];
  /** Each read of a variable is a tensor of its own, but they are one parameter. */
  const reads = new Map<unknown, Handle[]>();
  const addParameter = (input: Handle): void => {
    [input.mark, input.uses] = [mark, 0];
    const isShareable =
      input.isRead && input.contents instanceof Storage && target.kind === "local";
    const twins = isShareable ? reads.get(input.contents) : undefined;
    if (twins && sameSpec(twins[0], input)) input.edge = twins[twins.push(input) - 2].edge;
    else input.edge = -parameters.push(input);
    if (isShareable && !twins) reads.set(input.contents, [input]);
  };
  const structure: number[] = [ops.length];
  for (const { signature, inputs, outputs } of ops) {
    structure.push(signature.id);
    for (const input of inputs) {
      if (input.mark !== mark) addParameter(input);
      input.uses++;
      structure.push(input.edge);
    }
    for (const output of outputs) {
      output.mark = mark;
      output.edge = made.push(output) - 1;
      output.uses = 0;
    }
  }
  const live = made.filter((handle) => handle.references > handle.uses);
  for (const { edge } of live) structure.push(edge);
  const donated = parameters.flatMap((handle, at) =>
    isWritable(handle, target, 1) && isUsedUp(handle) ? [at] : [],
  );
  for (const at of donated) structure.push(-1 - at);
  const donatedBytes = donated.reduce((sum, at) => sum + byteSize(parameters[at]), 0);
  const appends = donated.length > 0 && spareBytes > 2 * donatedBytes;
  const growables = new Map<number, Growable>();
  const encodings: [number, Encoding][] = [];
  let layouts = "";
  const buffers = parameters.map(({ contents }, at): Data => {
    if (contents instanceof Growable && target.holds(contents.storage)) {
      growables.set(at, contents);
      layouts += `${at} ${contents.axis} ${contents.capacity},`;
    } else if (contents instanceof Encoded && target.holds(contents.storage)) {
      encodings.push([at, contents.encoding]);
      layouts += `${at}:${contents.key},`;
    } else return contents as Data;
    return contents.storage;
  });

  const [assignments, variables] = [[] as Assignment[], new Map<number, EagerVariable>()];
  const outputOf = newValues && new Map(live.map((handle, at) => [handle, at]));
  for (const [variable, value] of newValues ?? []) {
    const [old, output] = [variable.value, outputOf?.get(value)];
    const own = reads.get(old.contents);
    if (!own || output === undefined || old.references > 1 || variable.sharedAs) continue;
    if (!isWritable(old, target, own.length + 1) || !own.every(isUsedUp)) continue;
    assignments.push([-1 - own[0].edge, output]);
    variables.set(-1 - own[0].edge, variable);
  }

  const build = (withOrigins = false): Graph => {
    const specs = parameters.map(({ dtype, shape }) => ({ dtype, shape }));
    const edges = [...specs.keys()];
    const checked = new Map<string, Signature>();
    const slices = [...growables].map(([at, { axis, capacity }], order): GraphNode => {
      const { dtype, shape } = specs[at];
      const key = `${dtype} ${shape} ${axis} ${capacity}`;
      const signature = checked.get(key) ?? sliceOfBuffer(specs[at], axis, capacity);
      checked.set(key, signature);
      [specs[at], edges[at]] = [signature.inputs[0] as KnownSpec, specs.length + order];
      return { signature, inputs: [at] };
    });
    const edgeOf = ({ edge }: Handle): number =>
      edge < 0 ? edges[-edge - 1] : specs.length + slices.length + edge;
    const nodes = ops.map(({ signature, inputs, origin }) => ({
      signature,
      inputs: inputs.map(edgeOf),
      origin: withOrigins ? origin : undefined,
    }));
    return new Graph(specs, [...slices, ...nodes], live.map(edgeOf));
  };
  const numbers = Buffer.from(new Int32Array(structure).buffer).toString("latin1");
  return {
    key: `${assignments};${appends};${layouts};${numbers}`,
    parameters,
    contents: buffers,
    newValues,
    aliasing: { donated, assignments, appends, encodings },
    variables,
    growables,
    live,
    build,
  };
}
