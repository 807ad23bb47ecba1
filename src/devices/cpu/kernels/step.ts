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

export interface Step {
  readonly source: KernelSource;
  readonly args: readonly number[];
  readonly tiles: number;
  /** A rough time on one core. It decides how work is shared, never what is computed. */
  readonly nanoseconds: number;
  /** How much of the context's `workspace` it uses. */
  readonly workspaceBytes?: number;
}

export type Place = readonly [slot: number, byteOffset: number];

export interface StepContext {
  readonly target: CpuTarget;
  readonly threads: number;
  /** Use kernels that serve any strides. */
  readonly generic: boolean;
  place(node: PrimitiveNode, elementOffset?: number): Place;
  /** Memory past the plan's intermediates, which is a kernel's own while its steps run. */
  readonly workspace: Place;
  checkRecord(node: PrimitiveNode): Place;
}

export function routine(key: string, write: (code: LoopBuilder) => void): KernelSource {
  return { key, build: () => LoopBuilder.build(write) };
}

/** Where a routine's operands start, and then its result. */
export function placesOf(node: PrimitiveNode, context: StepContext): Place[] {
  const operands = node.operands.map((operand) => context.place(operand.node, operand.view.offset));
  return [...operands, context.place(node)];
}

/** One axis of the grid of tiles, with how far a step along it moves each cursor. */
export interface GridAxis {
  readonly tiles: number;
  readonly moves: readonly number[];
}

export class Layout<Name extends string> {
  /** Each tile has `cursors` numbers that say where it lies, such as offsets into buffers. */
  constructor(
    private readonly names: readonly Name[],
    private readonly buffers: number,
    private readonly cursors: number,
  ) {}

  /** The first axis of `grid` varies fastest. */
  write(
    values: Record<Name, number>,
    places: readonly Place[],
    grid: readonly GridAxis[],
  ): Pick<Step, "args" | "tiles"> {
    const axes = grid.filter(({ tiles }) => tiles > 1);
    return {
      args: [
        ...this.names.map((name) => values[name]),
        ...places.flat(),
        axes.length,
        ...axes.flatMap(({ tiles, moves }) => [tiles, ...moves]),
      ],
      tiles: axes.reduce((count, { tiles }) => count * tiles, 1),
    };
  }

  values(code: LoopBuilder): Record<Name, Expr> {
    return Object.fromEntries(this.names.map((name, at) => [name, code.argument(at)])) as Record<
      Name,
      Expr
    >;
  }

  pointers(code: LoopBuilder, dtypes: readonly DType[]): Pointer[] {
    return dtypes.map((dtype, index) => {
      const at = this.names.length + 2 * index;
      return code.buffer(code.argument(at), code.argument(at + 1), dtype);
    });
  }

  /** The only divisions in a kernel happen here, once a tile. */
  forEachTile(code: LoopBuilder, body: (cursors: Expr[]) => void): void {
    const rankAt = this.names.length + 2 * this.buffers;
    const axisWords = 1 + this.cursors;
    const end = code
      .argument(rankAt)
      .mul(axisWords)
      .add(rankAt + 1);
    code.for(code.firstTile, code.endTile, 1, (tile) => {
      const rest = code.mutable(tile);
      const cursors = Array.from({ length: this.cursors }, () => code.mutable(code.index(0)));
      code.for(rankAt + 1, end, axisWords, (at) => {
        const tiles = code.argument(at);
        const position = rest.rem(tiles);
        rest.set(rest.div(tiles));
        for (const [index, cursor] of cursors.entries()) {
          cursor.set(cursor.add(position.mul(code.argument(at.add(index + 1)))));
        }
      });
      body(cursors);
    });
  }
}

/** Cuts `extent` into tiles of `size`. The cursors move by `strides` per element. */
export function tiled(extent: number, size: number, strides: readonly number[]): GridAxis {
  return { tiles: Math.ceil(extent / size), moves: strides.map((stride) => stride * size) };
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
