/** What each collective op moves, and what a member computes before and after. */

import type { KnownSpec } from "../../core/spec.ts";
import type { Tensor } from "../../ops/context.ts";
import type { Movement } from "./exchange.ts";
import type { Membership, Reduction } from "./ops.ts";
import { Packing, rowsOf } from "./packing.ts";

export type CollectiveAttrs = Membership & {
  readonly reduction?: Reduction;
  readonly root?: number;
};

/** For one bucket of the op's tensors. */
export interface Routine {
  readonly movement: Movement;
  pack?(xs: readonly Tensor[]): Tensor[];
  unpack?(moved: readonly Tensor[], rank: number): Tensor[];
}

type RoutineFor = (attrs: CollectiveAttrs, specs: readonly KnownSpec[]) => Routine;

/** `keep` picks a member's part of each total. */
const reducing =
  (keep?: (total: Tensor, rank: number, size: number) => Tensor): RoutineFor =>
  ({ size, reduction = "sum" }, specs) => {
    const packing = new Packing(specs, reduction, size);
    const movement = { kind: "reduce", merge: reduction === "mean" ? "sum" : reduction } as const;
    if (packing.isNeedless && !keep) return { movement };
    return {
      movement,
      pack: (xs) => packing.pack(xs),
      unpack: (reduced, rank) =>
        packing.unpack(reduced).map((total) => keep?.(total, rank, size) ?? total),
    };
  };

const gathering: RoutineFor = () => ({ movement: { kind: "gather" } });

export const routines: Readonly<Record<string, RoutineFor>> = {
  all_reduce: reducing(),
  reduce_scatter: reducing((total, rank, size) => {
    const rows = (total.shape?.[0] as number) / size;
    return rowsOf(total, rank * rows, rows);
  }),
  all_gather: gathering,
  broadcast: ({ root = 0 }) => ({ movement: { kind: "broadcast", root } }),
  group_rank: gathering,
};
