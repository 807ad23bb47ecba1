/** What a `--plugin` file sees. `docs/plugins.md` is its manual. */

import type { DType } from "../../core/dtype.ts";
import type { Scalar } from "../../core/scalar.ts";
import type { PassName } from "../../graph/optimizer.ts";
import type {
  FileFacts,
  FileReader,
  FileSystem,
  FileWriter,
  Root,
} from "../../storage/files/file-system.ts";

/** The default export of a plugin file. It is called once, before the server listens. */
export type Plugin = (host: PluginHost) => void | Promise<void>;

export type { FileFacts, FileReader, FileSystem, FileWriter, Root };

export interface PluginHost {
  /** This server's number in its cluster, or 0. */
  readonly task: number;
  registerDevice<Handle extends CustomHandle>(device: CustomDevice<Handle>): void;
  /** `open` is called once for each tenant that uses a `--storage` root of this scheme. */
  registerFileSystem(scheme: string, open: (root: Root) => FileSystem | Promise<FileSystem>): void;
  registerOptimizer<State = undefined>(optimizer: GraphOptimizer<State>): void;
}

export interface GraphOptimizer<State = undefined> {
  /** As `/v1/devices` gives it, such as `CPU`. */
  readonly deviceType: string;
  /** Built-in passes to switch off for that device type. */
  readonly disable?: readonly PassName[];
  create?(): State | Promise<State>;
  /** Called once for each distinct graph. */
  optimize(graph: PluginGraph, state: State): void | Promise<void>;
  destroy?(state: State): void | Promise<void>;
}

export interface PluginEdge {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Null for a feed. */
  readonly node: PluginNode | null;
}

export interface PluginNode {
  readonly op: string;
  readonly attrs: Readonly<Record<string, unknown>>;
  readonly inputs: readonly PluginEdge[];
  readonly outputs: readonly PluginEdge[];
}

/** Adds an op before the node that is being visited, and gives its outputs. */
export type AddOp = (
  op: string,
  inputs: readonly (PluginEdge | Scalar)[],
  attrs?: Readonly<Record<string, unknown>>,
) => PluginEdge[];

export interface PluginProperties {
  /** `values` are flat, and only one if all are the same. It throws once the graph is rewritten. */
  of(edge: PluginEdge): { dtype: DType; shape: readonly number[]; values: Scalar[] | undefined };
}

export interface PluginGraph {
  readonly feeds: readonly PluginEdge[];
  readonly fetches: readonly PluginEdge[];
  /** In an order in which they can run. */
  readonly nodes: readonly PluginNode[];
  isPreserved(node: PluginNode): boolean;
  /** With `evaluate`, it also runs what depends on no feed, to know more values. */
  properties(options?: { readonly evaluate?: boolean }): Promise<PluginProperties>;
  /** Visits each node that is not preserved. What `visit` gives replaces the node's outputs. */
  rewrite(visit: (node: PluginNode, add: AddOp) => readonly PluginEdge[] | undefined): void;
}

type Awaitable<T> = T | Promise<T>;

export interface PlainTensor {
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Flat, row-major and little-endian. */
  readonly bytes: Uint8Array;
}

/** A tensor on a custom device. Its callbacks are called only when a client asks. */
export interface CustomHandle {
  rank(): Awaitable<number>;
  size(axis: number): Awaitable<number | null>;
  /** What a client shows in place of the values. */
  summary?(): Awaitable<string>;
  /** Called once for each time that the device gave the handle. */
  release?(): Awaitable<void>;
}

export interface CustomOp {
  readonly name: string;
  readonly attrs: Readonly<Record<string, unknown>>;
  readonly outputs: readonly Omit<PlainTensor, "bytes">[];
  /** Runs the op on the CPU. */
  evaluate(inputs: readonly PlainTensor[]): Promise<PlainTensor[]>;
}

export interface CustomDevice<Handle extends CustomHandle> {
  /** In full, as in `/task:0/device:CUSTOM:0`. */
  readonly name: string;
  copyIn(tensor: PlainTensor): Awaitable<Handle>;
  copyOut(handle: Handle): Awaitable<PlainTensor>;
  /** Gives a handle for each of the op's outputs. */
  execute(op: CustomOp, inputs: Handle[]): Awaitable<Handle[]>;
  /** Whether an op with an input on this device runs on it, or undefined for the usual rules. */
  pins?(op: string, scope: string | undefined): boolean | undefined;
  destroy?(): Awaitable<void>;
}
