/** What a member does for each collective op. */

import type { Tensor } from "../../ops/context.ts";
import type { Computed } from "../../runtime/delegate.ts";
import { Buckets, rowsOf } from "./buckets.ts";
import type { Movement } from "./exchange.ts";
import type { Membership, Reduction } from "./ops.ts";

export type CollectiveAttrs = Membership & {
  readonly reduction?: Reduction;
  readonly root?: number;
};

/** Every value that it gives is borrowed, and lasts until the routine ends. */
export interface Member extends CollectiveAttrs {
  readonly inputs: readonly Computed[];
  /** Its place on its parallel device. */
  readonly replicaRank: number;
  /** Meets the other members. */
  share(
    movement: Movement,
    values: readonly Computed[],
  ): Promise<{ rank: number; results: Computed[] }>;
  /** Runs op functions on the host. */
  compute(values: readonly Computed[], body: (xs: Tensor[]) => Tensor[]): Promise<Computed[]>;
}

type Routine = (member: Member) => Promise<readonly Computed[]>;

const unlessAlone =
  (routine: Routine): Routine =>
  async (member) =>
    member.group === null && member.size === 1 ? member.inputs : routine(member);

/** `keep` picks a member's part of each total. */
async function reduce(
  { inputs, size, reduction = "sum", share, compute }: Member,
  keep: (total: Tensor, rank: number) => Tensor,
): Promise<Computed[]> {
  const buckets = new Buckets(inputs, reduction, size);
  const packed = await compute(inputs, (xs) => buckets.pack(xs));
  const merge = reduction === "mean" ? "sum" : reduction;
  const { rank, results } = await share({ kind: "reduce", merge }, packed);
  return compute(results, (reduced) => buckets.unpack(reduced).map((total) => keep(total, rank)));
}

export const routines: Readonly<Record<string, Routine>> = {
  all_reduce: unlessAlone((member) => reduce(member, (total) => total)),
  reduce_scatter: unlessAlone((member) =>
    reduce(member, (total, rank) => {
      const rows = (total.shape?.[0] as number) / member.size;
      return rowsOf(total, rank * rows, rows);
    }),
  ),
  all_gather: unlessAlone(
    async ({ inputs, share }) => (await share({ kind: "gather" }, inputs)).results,
  ),
  broadcast: unlessAlone(
    async ({ inputs, root = 0, share }) =>
      (await share({ kind: "broadcast", root }, inputs)).results,
  ),
  async group_rank({ group, replicaRank, share }) {
    const rank = group === null ? replicaRank : (await share({ kind: "gather" }, [])).rank;
    return [{ dtype: "int64", shape: [], contents: BigInt(rank) }];
  },
};
