/**
 * A kernel does some rounds of a loop, on each matrix of a batch. It keeps all its state in memory,
 * so it can stop after any round, which lets the pool cancel it or give other work a turn.
 */

import type { Expr, LoopBuilder } from "../../../../../compiler/loop/builder.ts";
import type { DType } from "../../../../../core/dtype.ts";
import type { CpuTarget } from "../../../toolchain.ts";
import { type BufferRef, Layout, routine, type Step, tiled } from "../../step.ts";
import { Matrix, matrixSizes } from "../code/matrix.ts";
import type { Vector } from "../code/vector.ts";
import { Block } from "./block.ts";

/** How a kernel sees each kind of parameter. A vector is given as a block of one dense row. */
interface Kinds {
  matrix: Matrix;
  vector: Vector;
  integer: Expr;
}

export type Parameters = Readonly<Record<string, keyof Kinds>>;

export type Arguments<P extends Parameters> = {
  readonly [Name in keyof P]: P[Name] extends "integer" ? number : Block;
};

export interface Common {
  readonly code: LoopBuilder;
  readonly lanes: number;
  readonly vectorRegisters: number;
  /** How many matrices the batch has from this one on. */
  readonly items: Expr;
}

export type Job<P extends Parameters> = Common & { readonly [Name in keyof P]: Kinds[P[Name]] };

/** The rounds of one step, and how tiles share them and the batch. */
export interface Share {
  readonly firstRound: number;
  readonly endRound: number;
  readonly tileRounds: number;
  readonly batch: number;
  readonly tileItems: number;
}

type AnyLayout = Layout<string, string, "laterRounds" | "item">;

/** The dtype and the count of planes of each block, which its code depends on. */
type Formats = Readonly<Record<string, { dtype: DType; planes: number }>>;

export const lanesOf = ({ vectorBytes }: CpuTarget): number => vectorBytes / 8;

export class Kernel<const P extends Parameters> {
  constructor(
    private readonly name: string,
    private readonly parameters: P,
    private readonly round: (job: Job<P>, round: Expr) => void,
  ) {}

  step(given: Arguments<P>, share: Share, target: CpuTarget): Omit<Step, "nanoseconds"> {
    const { firstRound, endRound, tileRounds, batch, tileItems } = share;
    const sizes: Record<string, number> = { firstRound, endRound, tileRounds, batch };
    const places: Record<string, BufferRef> = {};
    const formats: Record<string, Formats[string]> = {};
    for (const name of Object.keys(this.parameters)) {
      const argument: Block | number = given[name];
      if (!(argument instanceof Block)) {
        sizes[name] = argument;
        continue;
      }
      for (const size of matrixSizes) sizes[`${name} ${size}`] = argument.geometry[size];
      sizes[`${name} sign`] = argument.isConjugated ? -1 : 1;
      for (const [plane, place] of argument.planes.entries()) places[`${name} ${plane}`] = place;
      formats[name] = { dtype: argument.dtype, planes: argument.planes.length };
    }
    const layout: AnyLayout = new Layout({
      sizes: Object.keys(sizes),
      buffers: Object.keys(places),
      cursors: ["laterRounds", "item"],
    });
    const grid = [
      tiled<"laterRounds" | "item">({
        extent: endRound - firstRound,
        size: tileRounds,
        strides: { laterRounds: 1 },
      }),
      tiled<"laterRounds" | "item">({ extent: batch, size: tileItems, strides: { item: 1 } }),
    ];
    const source = routine(`${this.name} ${JSON.stringify(formats)}`, (code) =>
      this.write(code, layout, formats, target),
    );
    return { ...layout.write({ sizes, places, grid }), source };
  }

  private write(code: LoopBuilder, layout: AnyLayout, formats: Formats, target: CpuTarget): void {
    const planesOf = (name: string) =>
      Array.from({ length: formats[name].planes }, (_, plane) => `${name} ${plane}`);
    const dtypes = Object.keys(formats).flatMap((name) =>
      planesOf(name).map((plane) => [plane, formats[name].dtype]),
    );
    const [sizes, pointers] = [
      layout.sizes(code),
      layout.pointers(code, Object.fromEntries(dtypes)),
    ];
    const common = { code, lanes: lanesOf(target), vectorRegisters: target.vectorRegisters };
    layout.forEachTile(code, ({ laterRounds, item }) => {
      const values = Object.entries(this.parameters).map(([name, kind]) => {
        if (kind === "integer") return [name, sizes[name]];
        const own = Object.fromEntries(matrixSizes.map((size) => [size, sizes[`${name} ${size}`]]));
        const matrix = new Matrix({
          ...common,
          ...(own as Record<(typeof matrixSizes)[number], Expr>),
          planes: planesOf(name).map((plane) => pointers[plane].plus(item.mul(own.batchStride))),
          sign: sizes[`${name} sign`].to("float64"),
        });
        return [name, kind === "vector" ? matrix.row(0) : matrix];
      });
      const job = { ...common, items: sizes.batch.sub(item), ...Object.fromEntries(values) };
      const first = sizes.firstRound.add(laterRounds);
      const end = first.add(sizes.tileRounds).min(sizes.endRound);
      code.for(first, end, 1, (round) => this.round(job, round));
    });
  }
}
