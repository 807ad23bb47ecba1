/**
 * A plan is what a device runs: a table of distinct kernels, and a list of launches that each give
 * one of them its buffers. It is plain data, so it can cross threads and be stored.
 */

import type { DType } from "../core/dtype.ts";
import type { Encoding } from "../core/encoding.ts";
import type { PrimitiveNode } from "../ir/primitives.ts";
import type { Kernel } from "./kernel.ts";
import { readKernel } from "./kernel-text.ts";

export const spaces = ["parameter", "result", "constants", "arena"] as const;

export type Space = (typeof spaces)[number];

/** By buffer. The parameters come first, in order. */
export interface Buffers {
  /** An index of `spaces`. */
  readonly spaces: Uint8Array;
  /** Which parameter or result it is, or else its offset in bytes. */
  readonly positions: Float64Array;
  readonly bytes: Float64Array;
}

/** By launch, in the order in which they run. */
export interface Launches {
  readonly kernels: Int32Array;
  /** The check that it reports to, or -1. */
  readonly checks: Int32Array;
  /** Where its part of `buffers` begins. There, a node's buffer is found by the node's id. */
  readonly starts: Int32Array;
  readonly buffers: Int32Array;
}

export interface Output {
  readonly space: "parameter" | "result";
  readonly index: number;
}

export interface Plan {
  readonly fused: boolean;
  /** As `kernel-text.ts` writes them. A model's layers repeat, so there are far fewer than launches. */
  readonly kernels: readonly string[];
  readonly launches: Launches;
  readonly buffers: Buffers;
  readonly parameterDTypes: readonly DType[];
  readonly constants: Uint8Array;
  readonly arenaBytes: number;
  /** The buffers that a run fills and that outlive it. */
  readonly resultBytes: readonly number[];
  /** For each output of the graph. Outputs may share a buffer. */
  readonly outputs: readonly Output[];
  /** The outputs whose buffers have room to grow along an axis; see `appending.ts`. */
  readonly rooms: readonly (readonly [output: number, axis: number, capacity: number])[];
  /** The outputs whose buffers hold encoded matrices. */
  readonly encodings: readonly (readonly [output: number, encoding: Encoding])[];
  /** The first launch that may write over a variable. Every check comes before it. */
  readonly commitAt: number;
  /** The parameters that hold those variables. */
  readonly overwritten: readonly number[];
  /** For each check, the size that it holds indices to. */
  readonly checks: readonly number[];
}

export interface Location {
  readonly space: Space;
  /** 0 for the constants and the arena. */
  readonly index: number;
  readonly offset: number;
}

export function locationOf({ spaces: codes, positions }: Buffers, buffer: number): Location {
  const [space, position] = [spaces[codes[buffer]], positions[buffer]];
  const isOwn = space === "parameter" || space === "result";
  return { space, index: isOwn ? position : 0, offset: isOwn ? 0 : position };
}

export interface KernelLaunch {
  readonly kernel: Kernel;
  readonly check: number;
  /** A kernel may write a node at the very place of one that it reads; see `in-place.ts`. */
  locate(node: PrimitiveNode): Location;
}

/** The launches as objects, for code that need not be quick. */
export function launchesOf({ kernels, launches, buffers }: Plan): KernelLaunch[] {
  const read = kernels.map(readKernel);
  return Array.from(launches.kernels, (kernel, at) => ({
    kernel: read[kernel],
    check: launches.checks[at],
    locate: ({ id }) => locationOf(buffers, launches.buffers[launches.starts[at] + id]),
  }));
}
