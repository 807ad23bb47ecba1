/** A template is a plan whose sizes may be open. `bind.ts` puts numbers in their place. */

import type { DType } from "../core/dtype.ts";
import type { Primitive, PrimitiveNode } from "../ir/primitives.ts";
import { type Dim, isNumber, refOf, type SizeRef } from "../ir/sizes/expression.ts";
import { isGiven } from "./fusion.ts";
import { nodeBytes, readsOf, writesOf } from "./kernel.ts";
import { writeKernel } from "./kernel-text.ts";
import type { Lowered } from "./lower.ts";
import { aligned, layOut, lifetimesOf } from "./memory.ts";
import { type Launches, type Output, type Plan, type Space, spaces } from "./plan.ts";
import { type Aliasing, type Schedule, scheduleOf } from "./schedule.ts";

/** Every size in it is a `SizeRef`. Its arena holds the buffers of fixed size. */
export interface Template extends Plan {
  /** For each kernel, the open sizes that the question marks in its text stand for. */
  readonly kernelSizes: readonly (readonly SizeRef[])[];
  /** Those of the other intermediates, which are laid out when it is bound. */
  readonly openLifetimes: Int32Array;
  readonly openConstants: readonly (readonly [offset: number, value: SizeRef, dtype: DType])[];
}

type Node = PrimitiveNode<Dim>;
type Constant = Extract<Primitive<Dim>, { kind: "constant" }>;

/** Numbers the buffers as they are first asked for. */
class BufferTable {
  readonly owners: Node[] = [];
  readonly spaces: number[] = [];
  readonly positions: number[] = [];
  readonly constants: [offset: number, constant: Constant][] = [];
  constantBytes = 0;
  private readonly numbers = new Map<Node, number>();

  add(owner: Node, space: Space, position: number): number {
    this.numbers.set(owner, this.owners.length);
    this.spaces.push(spaces.indexOf(space));
    this.positions.push(position);
    return this.owners.push(owner) - 1;
  }

  of(owner: Node): number {
    const known = this.numbers.get(owner);
    if (known !== undefined) return known;
    if (owner.primitive.kind !== "constant") return this.add(owner, "arena", 0);
    const offset = this.constantBytes;
    this.constants.push([offset, owner.primitive]);
    this.constantBytes += aligned(owner.primitive.bytes.length);
    return this.add(owner, "constants", offset);
  }
}

function launchesFor(
  { kernels, ownerOf }: Schedule,
  table: BufferTable,
  checks: ReadonlyMap<Node, number>,
): [Launches, texts: string[]] {
  const [texts, buffers] = [new Map<string, number>(), [] as number[]];
  const [indices, reports, starts] = [0, 0, 0].map(() => new Int32Array(kernels.length));
  for (const [at, kernel] of kernels.entries()) {
    const touched = [...writesOf(kernel), ...readsOf(kernel)];
    const owners = [...new Set(touched.map(ownerOf))];
    const text = writeKernel(kernel, (node) =>
      touched.includes(node) ? owners.indexOf(ownerOf(node)) : -1,
    );
    indices[at] = texts.get(text) ?? texts.set(text, texts.size).size - 1;
    reports[at] = (kernel.kind === "routine" ? checks.get(kernel.node) : undefined) ?? -1;
    starts[at] = buffers.length;
    for (const owner of owners) buffers.push(table.of(owner));
  }
  const launches = { kernels: indices, checks: reports, starts, buffers: Int32Array.from(buffers) };
  return [launches, [...texts.keys()]];
}

/** How `SizeExpr` writes itself in JSON. */
const openSizes = /"\$(\d+)"/g;

export function makeTemplate(graph: Lowered, aliasing: Aliasing, fuse: boolean): Template {
  const schedule = scheduleOf(graph, aliasing, fuse);
  const { parameters, ownerOf, commitAt, overwritten } = schedule;
  const table = new BufferTable();
  const results = [...new Set(graph.outputs.map(ownerOf))].filter((node) => !isGiven(node));
  for (const [index, node] of parameters.entries()) table.add(node, "parameter", index);
  for (const [index, node] of results.entries()) table.add(node, "result", index);
  const checks = [...graph.checks.keys()];
  const [launches, texts] = launchesFor(schedule, table, new Map(checks.map((x, at) => [x, at])));

  const bytes = Float64Array.from(table.owners, (owner) => refOf(nodeBytes(owner)));
  const positions = Float64Array.from(table.positions);
  const intermediates = (areFixed: boolean) =>
    lifetimesOf(
      launches,
      (at) => spaces[table.spaces[at]] === "arena" && isNumber(table.owners[at].count) === areFixed,
    );
  const arenaBytes = layOut(intermediates(true), bytes, 0, positions);
  const constants = new Uint8Array(table.constantBytes);
  for (const [offset, constant] of table.constants) constants.set(constant.bytes, offset);
  return {
    fused: fuse,
    kernels: texts.map((text) => text.replace(openSizes, "?")),
    kernelSizes: texts.map((text) =>
      Array.from(text.matchAll(openSizes), ([, id]) => -1 - Number(id)),
    ),
    launches,
    buffers: { spaces: Uint8Array.from(table.spaces), positions, bytes },
    parameterDTypes: parameters.flatMap(({ primitive }) =>
      primitive.kind === "parameter" ? [primitive.dtype] : [],
    ),
    constants,
    arenaBytes,
    resultBytes: results.map((node) => refOf(nodeBytes(node))),
    outputs: graph.outputs.map((node) => {
      const buffer = table.of(ownerOf(node));
      return { space: spaces[table.spaces[buffer]], index: positions[buffer] } as Output;
    }),
    rooms: graph.rooms.map(([output, axis, capacity]) => [output, axis, refOf(capacity)]),
    encodings: graph.encodings,
    commitAt,
    overwritten,
    checks: checks.map(({ primitive }) =>
      primitive.kind === "checkIndex" ? refOf(primitive.size) : 0,
    ),
    openLifetimes: intermediates(false),
    openConstants: table.constants.flatMap(([offset, { open }]) =>
      open ? [[offset, refOf(open.value), open.dtype] as const] : [],
    ),
  };
}
