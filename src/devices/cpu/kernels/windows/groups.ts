/**
 * How small groups of channels lie in vectors. A vector has the outputs of some whole groups. Their
 * inputs fit one vector too, from which a shuffle gives each lane its group's `i`th input.
 */

import type { Expr, LoopBuilder, Mutable, Pointer } from "../../../../compiler/loop/builder.ts";
import type { DType } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import { type WindowOptions, widestGroup } from "../../../../ir/window-routines.ts";
import type { CpuTarget } from "../../toolchain.ts";
import { lanesFor } from "../fused.ts";

export interface GroupShape extends Pick<WindowOptions, "inputs" | "outputs"> {
  readonly dtype: DType;
  readonly lanes: number;
  /** The groups in a vector. */
  readonly each: number;
  /** Of outputs, at once. */
  readonly vectors: number;
}

/** As many as fill half of the registers, if each takes one for each vector. */
export const positionsAtOnce = ({ vectors }: GroupShape, { vectorRegisters }: CpuTarget): number =>
  Math.min(8, vectorRegisters / 2 / vectors);

export function groupShapeOf(
  dtype: DType,
  { inputs, outputs }: WindowOptions,
  groups: number,
  target: CpuTarget,
): GroupShape {
  const [native, widest] = [lanesFor([dtype], target), Math.max(inputs, outputs)];
  const lanes = widest > native ? widestGroup : native;
  const each = Math.min(groups, Math.floor(lanes / widest));
  const most = target.vectorRegisters / 8;
  return {
    dtype,
    inputs,
    outputs,
    lanes,
    each,
    vectors: inputs === 1 && groups >= most * each ? most : 1,
  };
}

/** The groups of a few vectors. */
export class Groups {
  readonly zero: Expr;

  /** With `count`, there is one vector, and only so many groups are left for it. */
  private constructor(
    private readonly code: LoopBuilder,
    private readonly shape: GroupShape,
    private readonly first: Expr,
    readonly vectors: readonly number[],
    private readonly count?: Expr,
  ) {
    this.zero = code.literal(0, shape);
  }

  static forEach(
    code: LoopBuilder,
    shape: GroupShape,
    from: Expr,
    to: Expr,
    body: (groups: Groups) => void,
  ): void {
    const { each } = shape;
    const step = each * shape.vectors;
    const whole = to.sub(to.sub(from).rem(step));
    code.for(from, whole, step, (first) =>
      body(new Groups(code, shape, first, allAxes(shape.vectors))),
    );
    code.for(whole, to, each, (first) =>
      body(new Groups(code, shape, first, [0], to.sub(first).min(each))),
    );
  }

  /** Of sums, or the like: a register for each vector. */
  registers(initial: Expr): Mutable[] {
    return this.vectors.map(() => this.code.mutable(initial));
  }

  /** For each input of a group, a vector that has it in the lanes of the group's outputs. */
  inputs(cell: Pointer | null, vector: number): Expr[] {
    const { lanes, inputs, outputs, each } = this.shape;
    if (!cell) return allAxes(inputs).map(() => this.zero);
    const [at, which] = this.placeOf(vector, inputs);
    const all = cell.load(at, lanes, which);
    if (inputs * outputs === 1) return [all];
    const groups = allAxes(lanes).map((lane) => Math.min(Math.floor(lane / outputs), each - 1));
    return allAxes(inputs).map((input) =>
      all.shuffle(groups.map((group) => group * inputs + input)),
    );
  }

  /** From a row that has each output of each group. */
  load(row: Pointer, vector: number): Expr {
    const [at, which] = this.placeOf(vector, this.shape.outputs);
    return row.load(at, this.shape.lanes, which);
  }

  store(row: Pointer, vector: number, value: Expr): void {
    const [at, which] = this.placeOf(vector, this.shape.outputs);
    row.store(at, value, which);
  }

  private placeOf(vector: number, channels: number): [Expr, { count?: Expr }] {
    const { code, first, count } = this;
    const { each, lanes } = this.shape;
    const isFull = !count && each * channels === lanes;
    const at = first.add(vector * each).mul(channels);
    return [at, isFull ? {} : { count: code.index(count ?? each).mul(channels) }];
  }
}
