/** Eager ops that have been checked but not run, and their form as a graph. */

import { Graph, type Signature } from "../ir/graph.ts";
import type { Place } from "./delegate.ts";
import type { Handle } from "./handle.ts";
import { Storage } from "./memory-account.ts";
import type { KeyedGraph } from "./plan-cache.ts";

/** Holds a reference to each input, and none to its outputs. */
export interface PendingOp {
  readonly signature: Signature;
  readonly inputs: readonly Handle[];
  readonly outputs: readonly Handle[];
  readonly origin: string | undefined;
  /** Where it runs. */
  readonly site: Place;
  /** If that is the CPU standing in for another device, why. */
  readonly lack: string | undefined;
}

export interface PendingGraph extends KeyedGraph {
  readonly parameters: readonly Handle[];
  /** The outputs that something other than these ops still refers to. The rest are never stored. */
  readonly live: readonly Handle[];
  /** Good only until the next call of `pendingGraph`, as it reads the handles' marks. */
  build(withOrigins?: boolean): Graph;
}

/** Writing a smaller buffer in place saves less than the extra plans would cost. */
const donatedFromElements = 1024;

function isDonated({ contents, references, uses, elementCount }: Handle, site: Place): boolean {
  if (!(contents instanceof Storage) || site.kind !== "local") return false;
  if (contents.device !== site.device || contents.mirrors) return false;
  const unshared = contents.writable && contents.references === 1;
  return unshared && references === uses && elementCount >= donatedFromElements;
}

let lastMark = 0;

export function pendingGraph(ops: readonly PendingOp[]): PendingGraph {
  const mark = ++lastMark;
  const parameters: Handle[] = [];
  const made: Handle[] = [];
  const structure: number[] = [ops.length];
  for (const { signature, inputs, outputs } of ops) {
    structure.push(signature.id);
    for (const input of inputs) {
      if (input.mark !== mark) {
        input.mark = mark;
        input.edge = -parameters.push(input);
        input.uses = 0;
      }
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
  const donated = parameters.flatMap((handle, at) => (isDonated(handle, ops[0].site) ? [at] : []));
  for (const at of donated) structure.push(-1 - at);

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
    key: Buffer.from(new Int32Array(structure).buffer).toString("latin1"),
    parameters,
    donated,
    live,
    build,
  };
}
