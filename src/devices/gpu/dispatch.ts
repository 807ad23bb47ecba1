/**
 * One launch of one GPU program, in terms that hold for any back end. Sizes and strides are
 * arguments, so a program serves many shapes.
 */

import { type Expr, LoopBuilder, type Pointer } from "../../compiler/loop/builder.ts";
import type { Block } from "../../compiler/loop/ir.ts";
import type { DType } from "../../core/dtype.ts";
import type { Operand, PrimitiveNode } from "../../ir/primitives.ts";

export interface GpuTarget {
  /** The threads of every workgroup: a power of 4. */
  readonly threads: number;
  /** The type of arguments, loop counters and offsets. */
  readonly index: "int32" | "int64";
  /** Whether float64 and C's maths library are at hand. If not, float32 functions avoid them. */
  readonly float64: boolean;
}

/** Where a program's pointer starts. */
export interface BufferRef {
  /** `checks` starts each run as zeros. `scratch` holds nothing from one kernel to the next. */
  readonly space: "parameter" | "result" | "arena" | "constants" | "checks" | "scratch";
  /** Which parameter or result; 0 in the other spaces. */
  readonly index: number;
  /** In bytes. */
  readonly offset: number;
  readonly dtype: DType;
  readonly written?: boolean;
}

export interface Dispatch {
  /** On one target, equal keys mean equal programs. */
  readonly key: string;
  /** In the program, `argument` i is `args[i]`, and `buffer` i points at `places[i]`. */
  build(): Block;
  readonly args: readonly number[];
  /** Two may be the same memory, so pointers must not be declared free of aliases. */
  readonly places: readonly BufferRef[];
  /** The most workgroups that have work. Fewer may be launched, and then each does more. */
  readonly workgroups: number;
}

/** A check reports in two int64 words: whether it failed, and the first index that did. */
export const checkRecordBytes = 16;

export interface DispatchContext {
  readonly target: GpuTarget;
  read(operand: Operand): BufferRef;
  write(node: PrimitiveNode, elementOffset?: number): BufferRef;
  /** Room that lasts until the end of this kernel of the plan. */
  scratch(count: number, dtype: DType): BufferRef;
  checkRecord(node: PrimitiveNode): BufferRef;
}

export const written = (place: BufferRef): BufferRef => ({ ...place, written: true });
export const readOnly = (place: BufferRef): BufferRef => ({ ...place, written: false });

type Sizes = number | readonly Sizes[] | { readonly [name: string]: Sizes };

/** The same structure, as the program sees it. */
export type Arguments<T> = T extends number
  ? Expr
  : T extends readonly (infer Part)[]
    ? readonly Arguments<Part>[]
    : { readonly [K in keyof T]: Arguments<T[K]> };

function mapSizes(sizes: Sizes, each: (size: number) => unknown): unknown {
  if (typeof sizes === "number") return each(sizes);
  if (Array.isArray(sizes)) return sizes.map((part) => mapSizes(part, each));
  return Object.fromEntries(Object.entries(sizes).map(([k, part]) => [k, mapSizes(part, each)]));
}

/** By name. A list holds the accesses of fused work, and an absent place is left out. */
type Places = { readonly [name: string]: BufferRef | readonly BufferRef[] | undefined };

type PointerTo<P> = P extends BufferRef ? Pointer : P extends undefined ? undefined : Pointer[];

type Pointers<P> = { readonly [K in keyof P]: PointerTo<P[K]> };

interface Work<T, P> {
  /** All that the code depends on, besides the structure of `sizes` and the places' dtypes. */
  readonly name: string;
  readonly sizes: T;
  readonly places: P;
}

type Body<T, P> = (at: Expr, sizes: Arguments<T>, pointers: Pointers<P>) => void;

function pointersTo<P extends Places>(places: P, code: LoopBuilder): Pointers<P> {
  let slot = 0;
  const next = ({ dtype }: BufferRef) => code.buffer(code.index(slot++), code.index(0), dtype);
  const entries = Object.entries(places).map(([name, given]) => [
    name,
    given && ("dtype" in given ? next(given) : given.map(next)),
  ]);
  return Object.fromEntries(entries);
}

/** Runs `body` for each of `tiles`, on all the threads of a workgroup. */
export function perTile<T extends Sizes, P extends Places>(
  target: GpuTarget,
  tiles: number,
  { name, sizes, places: named }: Work<T, P>,
  body: Body<T, P>,
): Dispatch {
  const args = [tiles];
  const numbered = mapSizes(sizes, (size) => args.push(size) - 1) as Sizes;
  const places = Object.values(named).flatMap((given) => given ?? []);
  const dtypes = places.map(({ dtype }) => dtype);
  const write = (code: LoopBuilder) => {
    const values = mapSizes(numbered, (at) => code.argument(at)) as Arguments<T>;
    const pointers = pointersTo(named, code);
    code.for(code.position("workgroup"), code.argument(0), code.position("workgroups"), (tile) =>
      body(tile, values, pointers),
    );
  };
  return {
    key: `${name} ${dtypes} ${JSON.stringify(numbered)}`,
    build: () => LoopBuilder.build(write, { dtype: target.index, lanes: 1 }).body,
    args,
    places,
    workgroups: tiles,
  };
}

/** Runs `body` for each of `count` elements, on one thread. */
export function perElement<T extends Sizes, P extends Places>(
  target: GpuTarget,
  count: number,
  work: Work<T, P>,
  body: Body<T, P>,
): Dispatch {
  const { threads } = target;
  const counted = { ...work, sizes: { count, own: work.sizes } };
  return perTile(target, Math.ceil(count / threads), counted, (tile, sizes, pointers) => {
    const at = tile.mul(threads).add(tile.code.position("thread"));
    tile.code.if(at.lt(sizes.count), () => body(at, sizes.own, pointers));
  });
}

/** The position of element `at` along each of `extents`, outermost first. */
export function unravel(at: Expr, extents: readonly Expr[]): Expr[] {
  const position: Expr[] = [];
  let rest = at;
  for (let axis = extents.length - 1; axis >= 0; axis--) {
    const outer = axis > 0 ? rest.div(extents[axis]) : null;
    position[axis] = outer ? rest.sub(outer.mul(extents[axis])) : rest;
    rest = outer ?? rest;
  }
  return position;
}

/** `start` plus the strides' sum at a position. There may be fewer strides than axes. */
export function offsetAt(start: Expr, position: readonly Expr[], strides: readonly Expr[]): Expr {
  return strides.reduce((sum, stride, axis) => sum.add(position[axis].mul(stride)), start);
}

/** An int64 in memory as an offset or a count. */
export const asIndex = (value: Expr): Expr => value.to(value.code.index(0).dtype);
