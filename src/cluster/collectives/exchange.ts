/** Moves the tensors of members that have met: by ops within a task, and by MPI between tasks. */

import { byteSize, type KnownSpec } from "../../core/spec.ts";
import type { CpuBuffer } from "../../devices/cpu/allocator.ts";
import { concat } from "../../ops/table/arrays/manipulation.ts";
import { add, maximum, minimum, multiply } from "../../ops/table/elementwise/arithmetic.ts";
import { releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { Storage } from "../../runtime/memory-account.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import { compute } from "../../runtime/run-graph.ts";
import { type Merge, type Span, scratchBytes, Transfer } from "../mpi/transfer.ts";
import type { World } from "../mpi/world.ts";
import type { Agree, Part } from "./team.ts";

export type Movement =
  | { readonly kind: "reduce"; readonly merge: Merge }
  | { readonly kind: "gather" }
  | { readonly kind: "broadcast"; readonly root: number };

const merges = { sum: add, prod: multiply, min: minimum, max: maximum };

const addressOf = ({ contents }: Part): number => (contents.buffer as CpuBuffer).address;

function spansOf(givers: readonly (readonly Part[])[], results: readonly Part[]): Span[] {
  return results.map((result, at) => ({
    from: givers.map((parts) => addressOf(parts[at])),
    into: addressOf(result),
    bytes: byteSize(givers[0][at]),
    dtype: result.dtype,
  }));
}

export class Exchange {
  constructor(
    private readonly devices: DeviceSet,
    readonly world?: World,
  ) {}

  /** All that can fail comes before the vote, since a transfer cannot be left halfway. */
  async move(
    movement: Movement,
    local: ReadonlyMap<number, readonly Part[]>,
    homes: readonly number[],
    runContext: RunContext,
    agree: Agree,
  ): Promise<Part[]> {
    const members = [...local.values()];
    const tasks = new Set(homes).size;
    if (tasks === 1)
      return movement.kind === "broadcast"
        ? members[movement.root].map(retained)
        : this.combine(movement, members, runContext);
    const world = this.world as World;
    const held: Part[] = [];
    const keep = (part: Part) => held[held.push(part) - 1];
    const allocate = ({ dtype, shape }: KnownSpec) => {
      const { host, account } = runContext;
      const contents = Storage.allocate(host.device, account, byteSize({ dtype, shape }));
      return keep({ dtype, shape, contents });
    };
    const transfer = (send: (transfer: Transfer) => Promise<void>) =>
      world.withTags(async (tag) => send(new Transfer(world, await agree(tag))));
    try {
      let results: readonly Part[];
      if (movement.kind === "broadcast") {
        results = local.get(movement.root) ?? members[0].map(allocate);
        await transfer((each) => each.broadcast(spansOf(members, results), homes[movement.root]));
      } else if (movement.kind === "reduce") {
        const own = (await this.combine(movement, members, runContext)).map(keep);
        results = own.map(allocate);
        const shape = [scratchBytes(own.map(byteSize), tasks)];
        const scratch = addressOf(allocate({ dtype: "uint8", shape }));
        await transfer((each) => each.reduce(spansOf([own], results), movement.merge, scratch));
      } else {
        results = members[0].map(({ dtype, shape }) =>
          allocate({ dtype, shape: shape.with(0, shape[0] * homes.length) }),
        );
        await transfer((each) => each.gather(spansOf(members, results), homes));
      }
      return results.map(retained);
    } finally {
      releaseValues(held);
    }
  }

  /** Reduces or joins the parts of this task's members, in the order of their ranks. */
  private async combine(
    movement: Movement,
    members: (readonly Part[])[],
    runContext: RunContext,
  ): Promise<Part[]> {
    const count = members[0].length;
    if (members.length === 1 || count === 0) return members[0].map(retained);
    const combined = await compute(this.devices, members.flat(), runContext, (tensors) =>
      members[0].map((_, at) => {
        const parts = members.map((_, member) => tensors[member * count + at]);
        return movement.kind === "reduce"
          ? parts.reduce((a, b) => merges[movement.merge](a, b))
          : concat(parts);
      }),
    );
    return combined as Part[];
  }
}
