/** What the runtime needs from a device. Devices know buffers and plans, never tensors or ops. */

import type { Plan } from "../compiler/plan.ts";
import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import type { PrimitiveNode } from "../ir/primitives.ts";

export interface DeviceBuffer {
  write(offset: number, bytes: Uint8Array): void;
  /** The bytes may be the buffer's own, so they are good only until it is freed. */
  read(offset: number, length: number): Promise<Uint8Array>;
  free(): void;
  /** For a device that says only later whether it had room. Rejects if it had none. */
  whenGranted?(): Promise<void>;
}

/** Is told how long a launch of the plan took. `startMs` is on the clock of `performance.now`. */
export type KernelTimer = (launch: number, startMs: number, ms: number) => void;

export interface Launch {
  /** A parameter with one element may be given as its value. */
  readonly parameters: readonly (DeviceBuffer | Scalar)[];
  readonly results: readonly DeviceBuffer[];
  readonly arena: DeviceBuffer;
  /** Stops the run between tiles, which then rejects with the signal's reason. */
  readonly signal: AbortSignal;
  readonly timer?: KernelTimer;
  /** Asked at the commit, if checks have failed. */
  spoilsVariables?(failures: readonly CheckFailure[]): boolean;
  /**
   * Gives the variables that the plan overwrites copies of their values, if there is room. A device
   * asks at the commit, if a new value is spoiled or the rest is too long to run through a cancel. If
   * one is spoiled and there is no room, it runs no further.
   */
  keepVariables?(): Promise<boolean>;
}

/** A failed check, by its index in `Plan.checks`, with an index that was out of range. */
export interface CheckFailure {
  readonly check: number;
  readonly index: bigint;
}

export interface Executable {
  readonly plan: Plan;
  run(launch: Launch): Promise<CheckFailure[]>;
}

export interface DeviceDescription {
  readonly name: string;
  readonly type: string;
  /** Absent if it uses the machine's own memory, or does not say. */
  readonly memoryBytes?: number;
  /** Why `GPU:n` never means it, such as "a software adapter". */
  readonly byNameOnly?: string;
  readonly details: Readonly<Record<string, string | number>>;
}

/** What a device cannot do. Placement asks before it runs an op, and the docs list the answers. */
export interface Gaps {
  /** An op that takes or gives more than a single number of one of these is not for it. */
  readonly dtypes: readonly DType[];
  /** Names what it lacks for this node of an op's lowering, such as "factorisations", or null. */
  primitive(node: PrimitiveNode): string | null;
}

export interface Device {
  readonly description: DeviceDescription;
  /** Absent if it lacks nothing. */
  readonly gaps?: Gaps;
  readonly kernelsCompiled: number;
  /** It follows `Plan.commitAt`, so its plans may write over variables. They also append in place. */
  readonly commits?: true;
  /** Throws RESOURCE_EXHAUSTED when the device has no room. */
  allocate(bytes: number): DeviceBuffer;
  /**
   * For the host: keeps what it takes from the system, idle buffers and gaps included, to `limit`
   * until the result is called. Several limits add up.
   */
  bound?(limit: () => number): () => void;
  /** For the host: what it has taken from the system, idle buffers included. */
  readonly heldBytes?: number;
  /** For the host: moves a buffer to disk, where it can still be used. Gives the bytes that went. */
  pageOut?(buffer: DeviceBuffer): number;
  /** False if the buffer stays on disk. */
  pageIn?(buffer: DeviceBuffer): boolean;
  /** Gives idle buffers back to the system now. */
  trim?(): void;
  /** Uses the caller's memory in place, or gives null if it cannot. */
  adopt(bytes: Uint8Array): DeviceBuffer | null;
  /**
   * Calls `onCompile` if kernels must be compiled. An unfused plan runs on generic kernels, which
   * serve every shape and so are rarely missing.
   */
  load(plan: Plan, onCompile?: () => void): Executable | Promise<Executable>;
  /** The code that `load` would compile, for people to read. */
  source(plan: Plan): string;
}
