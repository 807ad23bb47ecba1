/**
 * How a kernel gets its work. Sizes and strides are int64 arguments, so one kernel serves many
 * shapes. `Layout` names them once for the side that writes them and the side that reads them.
 */

import { type Expr, LoopBuilder, type Pointer } from "../../../compiler/loop/builder.ts";
import type { DType } from "../../../core/dtype.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";

/** The first entries of a run's buffer table. Parameters follow, then results. */
export const fixedSlots = { arena: 0, constants: 1, checks: 2, count: 3 };

/** A check reports in two words: whether it failed, and on which index. */
export const checkRecordWords = 2;

export const cacheLine = 64;

export const roundUp = (count: number, unit: number): number => Math.ceil(count / unit) * unit;

export interface Step {
  readonly source: KernelSource;
  readonly args: readonly number[];
  /** Where in `args` its buffers are, which each launch moves to its own. */
  readonly places: { readonly at: number; readonly count: number };
  readonly tiles: number;
  /** A rough time on one core. It decides how work is shared, never what is computed. */
  readonly nanoseconds: number;
  /** How much of the context's `workspace` it uses. */
  readonly workspaceBytes?: number;
  /** It uses instructions that `self-check.ts` must try first. */
  readonly isUnproven?: boolean;
}

/** Slots that stand for no buffer of the launch. */
export const ownSlots = { workspace: -2, checkRecord: -3 };

/** The slot is the id of a node of the kernel, or one of `ownSlots`. */
export type BufferRef = readonly [slot: number, byteOffset: number];

export interface StepContext {
  readonly target: CpuTarget;
  readonly threads: number;
  /** Use kernels that serve any strides. */
  readonly generic: boolean;
  place(node: PrimitiveNode, elementOffset?: number): BufferRef;
  /** Memory past the plan's intermediates, which is a kernel's own while its steps run. */
  readonly workspace: BufferRef;
  checkRecord(node: PrimitiveNode): BufferRef;
}

export function routine(key: string, write: (code: LoopBuilder) => void): KernelSource {
  return { key, build: () => LoopBuilder.build(write) };
}

/** Where a routine's operands start, and then its result. */
export function placesOf(node: PrimitiveNode, context: StepContext): BufferRef[] {
  const operands = node.operands.map((operand) => context.place(operand.node, operand.view.offset));
  return [...operands, context.place(node)];
}

/** One axis of the grid of tiles, with how far a step along it moves each cursor. */
export interface GridAxis<Cursor extends string> {
  readonly tiles: number;
  readonly moves: (cursor: Cursor) => number;
  readonly extraMoves: readonly number[];
}

interface Names<Size, Buffer, Cursor> {
  readonly sizes: readonly Size[];
  readonly buffers: readonly Buffer[];
  /** The numbers that say where a tile lies, such as its first row or an offset into a buffer. */
  readonly cursors: readonly Cursor[];
  /** How many more buffers there are, as in fused work. Each has its offset as a further cursor. */
  readonly extras?: number;
}

interface Launch<Size extends string, Buffer extends string, Cursor extends string> {
  readonly sizes: Record<Size, number>;
  readonly places: Record<Buffer, BufferRef>;
  readonly extraPlaces?: readonly BufferRef[];
  /** The first axis varies fastest. */
  readonly grid: readonly GridAxis<Cursor>[];
}

function byName<Name extends string, T>(
  names: readonly Name[],
  each: (at: number, name: Name) => T,
): Record<Name, T> {
  return Object.fromEntries(names.map((name, at) => [name, each(at, name)])) as Record<Name, T>;
}

export class Layout<Size extends string, Buffer extends string, Cursor extends string> {
  constructor(private readonly names: Names<Size, Buffer, Cursor>) {}

  write(launch: Launch<Size, Buffer, Cursor>): Pick<Step, "args" | "places" | "tiles"> {
    const { sizes, buffers, cursors } = this.names;
    const axes = launch.grid.filter(({ tiles }) => tiles > 1);
    return {
      args: [
        ...sizes.map((name) => launch.sizes[name]),
        ...buffers.flatMap((name) => launch.places[name]),
        ...(launch.extraPlaces ?? []).flat(),
        axes.length,
        ...axes.flatMap((axis) => [axis.tiles, ...cursors.map(axis.moves), ...axis.extraMoves]),
      ],
      places: { at: sizes.length, count: buffers.length + (launch.extraPlaces?.length ?? 0) },
      tiles: axes.reduce((count, { tiles }) => count * tiles, 1),
    };
  }

  sizes(code: LoopBuilder): Record<Size, Expr> {
    return byName(this.names.sizes, (at) => code.argument(at));
  }

  pointers(code: LoopBuilder, dtypes: Record<Buffer, DType>): Record<Buffer, Pointer> {
    return byName(this.names.buffers, (at, name) => this.pointer(code, at, dtypes[name]));
  }

  extraPointers(code: LoopBuilder, dtypes: readonly DType[]): Pointer[] {
    return dtypes.map((dtype, at) => this.pointer(code, this.names.buffers.length + at, dtype));
  }

  private pointer(code: LoopBuilder, index: number, dtype: DType): Pointer {
    const at = this.names.sizes.length + 2 * index;
    return code.buffer(code.argument(at), code.argument(at + 1), dtype);
  }

  /** The only divisions in a kernel happen here, once a tile. */
  forEachTile(
    code: LoopBuilder,
    body: (cursors: Record<Cursor, Expr>, extraOffsets: Expr[]) => void,
  ): void {
    const { sizes, buffers, cursors: named, extras = 0 } = this.names;
    const rankAt = sizes.length + 2 * (buffers.length + extras);
    const axisWords = 1 + named.length + extras;
    const end = code
      .argument(rankAt)
      .mul(axisWords)
      .add(rankAt + 1);
    code.for(code.firstTile, code.endTile, 1, (tile) => {
      const rest = code.mutable(tile);
      const cursors = Array.from({ length: axisWords - 1 }, () => code.mutable(code.index(0)));
      code.for(rankAt + 1, end, axisWords, (at) => {
        const tiles = code.argument(at);
        const position = rest.rem(tiles);
        rest.set(rest.div(tiles));
        for (const [index, cursor] of cursors.entries()) {
          cursor.set(cursor.add(position.mul(code.argument(at.add(index + 1)))));
        }
      });
      body(
        byName(named, (at) => cursors[at]),
        cursors.slice(named.length),
      );
    });
  }
}

interface Tiling<Cursor extends string> {
  readonly extent: number;
  /** How many elements a tile has; 1 by default. */
  readonly size?: number;
  /** How far each cursor moves for one element. Those that are left out stay still. */
  readonly strides: Partial<Record<NoInfer<Cursor>, number>>;
  readonly extraStrides?: readonly number[];
}

/** Cuts an axis into tiles. */
export function tiled<Cursor extends string>(tiling: Tiling<Cursor>): GridAxis<Cursor> {
  const { extent, size = 1, strides, extraStrides = [] } = tiling;
  return {
    tiles: Math.ceil(extent / size),
    moves: (cursor) => (strides[cursor] ?? 0) * size,
    extraMoves: extraStrides.map((stride) => stride * size),
  };
}

/** Runs `body` on whole vectors, then once on the `count` lanes that are left, if any. */
export function forEachVector(
  code: LoopBuilder,
  length: Expr,
  lanes: number,
  body: (at: Expr, count?: Expr) => void,
): void {
  const whole = length.and(-lanes);
  code.for(0, whole, lanes, (at) => body(at));
  if (lanes > 1) code.if(whole.lt(length), () => body(whole, length.sub(whole)));
}
