/** Eager ops that have been checked but not run, and their form as a graph. */

import type { Assignment } from "../compiler/commit.ts";
import { sameSpec } from "../core/spec.ts";
import { Graph, type Signature } from "../ir/graph.ts";
import type { LogicalDevice } from "./delegate.ts";
import type { EagerVariable, Handle } from "./handle.ts";
import { Storage } from "./memory-account.ts";
import type { KeyedGraph } from "./plan-cache.ts";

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

export interface PendingGraph extends KeyedGraph {
  readonly parameters: readonly Handle[];
  /** The outputs that something other than these ops still refers to. The rest are never stored. */
  readonly live: readonly Handle[];
  /** By parameter, the variables whose buffers the plan may write their new values to. */
  readonly variables: ReadonlyMap<number, EagerVariable>;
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
  if (!(contents instanceof Storage) || target.kind !== "local") return false;
  if (contents.device !== target.device || contents.mirrors) return false;
  return (
    contents.writable && contents.references === holders && elementCount >= inPlaceFromElements
  );
}

const isUsedUp = ({ references, uses }: Handle): boolean => references === uses;

let lastMark = 0;

export function pendingGraph(ops: readonly PendingOp[], newValues?: NewValues): PendingGraph {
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

  const [assignments, variables] = [[] as Assignment[], new Map<number, EagerVariable>()];
  const outputOf = newValues && new Map(live.map((handle, at) => [handle, at]));
  for (const [variable, value] of newValues ?? []) {
    const [old, output] = [variable.value, outputOf?.get(value)];
    const own = reads.get(old.contents);
    if (!own || output === undefined || old.references > 1) continue;
    if (!isWritable(old, target, own.length + 1) || !own.every(isUsedUp)) continue;
    assignments.push([-1 - own[0].edge, output]);
    variables.set(-1 - own[0].edge, variable);
  }

  const edgeOf = ({ edge }: Handle): number => (edge < 0 ? -edge - 1 : parameters.length + edge);
  const build = (withOrigins = false) =>
    new Graph(
      parameters.map(({ dtype, shape }) => ({ dtype, shape })),
      ops.map(({ signature, inputs, origin }) => ({
        signature,
        inputs: inputs.map(edgeOf),
        origin: withOrigins ? origin : undefined,
      })),
      live.map(edgeOf),
    );
  return {
    key: `${assignments};${Buffer.from(new Int32Array(structure).buffer).toString("latin1")}`,
    parameters,
    aliasing: { donated, assignments },
    variables,
    live,
    build,
  };
}
