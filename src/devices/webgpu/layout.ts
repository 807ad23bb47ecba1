/** Fits a plan to the adapter's limits: which buffers a run has, and how each dispatch binds them. */

import { aligned } from "../../compiler/memory.ts";
import { type Plan, spaces as planSpaces } from "../../compiler/plan.ts";
import {
  type BindingAccess,
  uniformWords,
  type WgslInterface,
} from "../../compiler/render/wgsl.ts";
import { bytesOf } from "../../core/dtype.ts";
import { StatusError } from "../../core/status.ts";
import {
  type BufferRef,
  checkRecordBytes,
  type Dispatch,
  type GpuTarget,
} from "../gpu/dispatch.ts";
import { scheduleOf } from "../gpu/schedule.ts";
import type { Limits } from "./connection.ts";

/** Every adapter allows workgroups of this size. */
const target: GpuTarget = { threads: 256, index: "int32", float64: false };

/** Parameters up to this size share the buffer `small`, as they may be given as values. */
export const smallBytes = 16;

/** One buffer of a run. */
export interface Memory {
  readonly space: Exclude<BufferRef["space"], "scratch"> | "small";
  readonly index: number;
  readonly bytes: number;
}

/** A buffer for which there was no binding. It is copied to `offset` of the overflow, and back. */
export interface Staged {
  readonly memory: Memory;
  readonly offset: number;
  readonly written: boolean;
}

export interface BoundDispatch {
  readonly dispatch: Dispatch;
  readonly face: WgslInterface;
  readonly uniforms: readonly number[];
  /** One for each storage binding. If any are staged, the last is the overflow. */
  readonly memories: readonly Memory[];
  readonly staged: readonly Staged[];
  readonly workgroups: number;
}

export interface PlanLayout {
  /** Further results hold what the device needs beside the arena. They are no one's outputs. */
  readonly plan: Plan;
  /** The parameters in `small`, in order. */
  readonly small: readonly number[];
  /** For each kernel. */
  readonly dispatches: readonly (readonly BoundDispatch[])[];
}

/** Gives each place in the arena a buffer of its own. Nodes that start together never overlap in time. */
function withoutArena(plan: Plan): Plan {
  const [indices, resultBytes] = [new Map<number, number>(), [...plan.resultBytes]];
  const { bytes } = plan.buffers;
  const [codes, positions] = [plan.buffers.spaces.slice(), plan.buffers.positions.slice()];
  for (const [buffer, offset] of positions.entries()) {
    if (planSpaces[codes[buffer]] !== "arena") continue;
    const index = indices.get(offset) ?? resultBytes.push(0) - 1;
    indices.set(offset, index);
    resultBytes[index] = Math.max(resultBytes[index], bytes[buffer]);
    [codes[buffer], positions[buffer]] = [planSpaces.indexOf("result"), index];
  }
  return { ...plan, buffers: { spaces: codes, positions, bytes }, resultBytes, arenaBytes: 0 };
}

type Located = Omit<BufferRef, "space" | "index"> & { readonly memory: Memory };

/** The smallest buffers that must share a binding if the rest are to have one each. */
function stagedOf(places: readonly Located[], bindings: number): Staged[] {
  const memories = [...new Set(places.map(({ memory }) => memory))];
  if (memories.length <= bindings) return [];
  let end = 0;
  return memories
    .sort((a, b) => a.bytes - b.bytes)
    .slice(0, memories.length - bindings + 1)
    .map((memory) => {
      const offset = end;
      end += aligned(memory.bytes);
      return { memory, offset, written: places.some((at) => at.memory === memory && at.written) };
    });
}

function accessOf(places: readonly Located[]): BindingAccess {
  const stores = places.filter(({ written }) => written);
  if (stores.length === 0) return "read";
  return stores.some(({ dtype }) => bytesOf(dtype) < 4) ? "writeNarrow" : "write";
}

function bind(
  dispatch: Dispatch,
  given: readonly Located[],
  overflow: Memory,
  limits: Limits,
): BoundDispatch {
  const staged = stagedOf(given, limits.bindings);
  const places = given.map((place) => {
    const moved = staged.find(({ memory }) => memory === place.memory);
    return moved ? { ...place, memory: overflow, offset: moved.offset + place.offset } : place;
  });
  const memories = [...new Set(places.map(({ memory }) => memory))].sort(
    (a, b) => Number(a === overflow) - Number(b === overflow),
  );
  const uniforms = uniformWords(
    places.map(({ offset, dtype }) => offset / bytesOf(dtype)),
    dispatch.args,
  );
  if (uniforms.some((word) => word !== (word | 0)))
    throw new StatusError(
      "RESOURCE_EXHAUSTED",
      "needs sizes of 2^31 or more, which WebGPU cannot count",
      "memory_limit",
    );
  const face = {
    threads: target.threads,
    argumentCount: dispatch.args.length,
    bindings: memories.map((memory) => accessOf(places.filter((at) => at.memory === memory))),
    bindingOf: places.map(({ memory }) => memories.indexOf(memory)),
  };
  return {
    dispatch,
    face,
    uniforms,
    memories,
    staged,
    workgroups: Math.min(dispatch.workgroups, limits.workgroups),
  };
}

export function layOut(given: Plan, limits: Limits): PlanLayout {
  const plan = given.arenaBytes > limits.bufferBytes ? withoutArena(given) : given;
  const { dispatches, scratchBytes } = scheduleOf(plan, target);
  const parameters = plan.parameterDTypes.map(
    (_, index): Memory => ({ space: "parameter", index, bytes: plan.buffers.bytes[index] }),
  );
  const small = parameters.filter(({ bytes }) => bytes <= smallBytes).map(({ index }) => index);
  const smallOffsets = new Map(small.map((index, at) => [index, at * smallBytes]));
  const results = [...plan.resultBytes, scratchBytes, 0].map(
    (bytes, index): Memory => ({ space: "result", index, bytes }),
  );
  const [scratch, overflow] = results.slice(-2);
  const single = (space: Memory["space"], bytes: number): Memory[] => [{ space, index: 0, bytes }];
  const [shared] = single("small", small.length * smallBytes);
  const spaces = {
    parameter: parameters,
    result: results,
    scratch: [scratch],
    arena: single("arena", plan.arenaBytes),
    constants: single("constants", plan.constants.length),
    checks: single("checks", plan.checks.length * checkRecordBytes),
  };
  const locate = ({ space, index, ...place }: BufferRef): Located => {
    const start = space === "parameter" ? smallOffsets.get(index) : undefined;
    if (start === undefined) return { ...place, memory: spaces[space][index] };
    return { ...place, memory: shared, offset: start + place.offset };
  };

  const bound = dispatches.map((own) =>
    own.map((each) => bind(each, each.places.map(locate), overflow, limits)),
  );
  const overflowBytes = bound
    .flat()
    .flatMap(({ staged }) => staged)
    .reduce((most, { memory, offset }) => Math.max(most, offset + memory.bytes), 0);
  const resultBytes = [...plan.resultBytes, scratchBytes, overflowBytes];
  return { plan: { ...plan, resultBytes }, small, dispatches: bound };
}
