/**
 * Devices that run no plans here: custom, parallel and remote ones. Each is handed graphs of ops,
 * and keeps their results in a form of its own.
 */

import type { Scalar } from "../core/scalar.ts";
import type { PartialShape } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import type { StatusError } from "../core/status.ts";
import type { Graph, Signature } from "../ir/graph.ts";
import type { Variation } from "../ops/registry.ts";
import type { LocalDevice } from "./local-device.ts";
import { Payload, type Storage } from "./memory-account.ts";
import type { RunContext } from "./run-context.ts";

/** A buffer, what a delegate holds, or a lone element held as a plain value. */
export type Data = Storage | Resident | Scalar;

export interface Computed<Contents = Data> extends KnownSpec {
  readonly contents: Contents;
  /** Known for a handle. */
  readonly variation?: Variation;
}

/** A tensor's values, as a delegate holds them. */
export abstract class Resident extends Payload {
  /** The name of the device that made it. */
  abstract readonly device: string;
  /** For a parallel tensor. */
  readonly components?: readonly (Computed & { readonly device: string })[];
  /** Gives a reference to the values on the host. */
  abstract copyOut(value: Computed, runContext: RunContext): Promise<Storage>;
  /** Some of the bytes, with no copy of the whole. */
  read?(offset: number, length: number): Promise<Uint8Array>;
  /** The sizes that the device gives, if it is not bound to the tensor's shape. */
  layout?(): Promise<PartialShape>;
  /** In the device's own words, if it has any. */
  summary?(): Promise<string | undefined>;
}

/**
 * A tensor that lies in a buffer of a local device, but not densely. Plans on that device read it
 * where it lies, and all else gets a dense copy.
 */
export abstract class Arranged extends Resident {
  readonly device: string;

  constructor(readonly storage: Storage) {
    super();
    this.device = storage.retain().device.description.name;
  }

  protected override free(): void {
    this.storage.release();
  }
}

export interface Outcome {
  /** The caller owns them. A spoiled one holds its error. */
  readonly outputs: readonly Computed<Data | StatusError>[];
  /** Those of all the ops, whether or not an output depends on them. */
  readonly faults: readonly StatusError[];
}

export abstract class Delegate {
  abstract readonly name: string;
  abstract readonly kind: "custom" | "parallel" | "remote";
  /** For a parallel device. */
  declare readonly components?: readonly LogicalDevice[];
  /** Whether `run` can take the payload as it is. */
  abstract holds(payload: Payload): boolean;
  /** Gives a reference to a copy that it holds. */
  abstract copyIn(value: Computed, runContext: RunContext): Promise<Resident>;
  /** The inputs are borrowed. Equal keys mean equal graphs, but for their nodes' origins. */
  abstract run(
    graph: Graph,
    inputs: Computed[],
    runContext: RunContext,
    key: string,
  ): Promise<Outcome>;
  /** For an op with an input on this device: whether it must run here, or must not. */
  pins?(op: string, scope: string | undefined): boolean | undefined;
  /** An op that a value must pass through before a variable on this device takes it. */
  beforeAssigning?(value: Computed): Signature | undefined;
}

/** Where an op can run. */
export type LogicalDevice = LocalDevice | Delegate;

export function retained<T extends Computed<unknown>>(value: T): Computed<T["contents"]> {
  const { dtype, shape, contents } = value;
  return { dtype, shape, contents: contents instanceof Payload ? contents.retain() : contents };
}

export function releaseValues(values: Iterable<Computed<unknown>>): void {
  for (const { contents } of values) if (contents instanceof Payload) contents.release();
}
