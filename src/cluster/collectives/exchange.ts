/** Moves the tensors of members that have met: by ops within a task, and by MPI between tasks. */

import { formatByteSize } from "../../core/byte-size.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { ownTask } from "../../devices/backend.ts";
import type { CpuBuffer } from "../../devices/cpu/allocator.ts";
import { concat } from "../../ops/table/arrays/manipulation.ts";
import { add, maximum, minimum, multiply } from "../../ops/table/elementwise/arithmetic.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { Storage } from "../../runtime/memory-account.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import { compute } from "../../runtime/run-graph.ts";
import { type Communicator, type Merge, mostGatheredBytes } from "../mpi/communicator.ts";
import type { Meeting } from "./coordinator.ts";

/** It lies on the host. */
export type Part = Computed<Storage>;

export type Movement =
  | { readonly kind: "reduce"; readonly merge: Merge }
  | { readonly kind: "gather" }
  | { readonly kind: "broadcast"; readonly root: number };

/** Waits for the other tasks, and then runs `work` in this one's turn. */
export type EnterMpi = (
  tasks: number[],
  work: (communicator: Communicator) => Promise<void>,
) => Promise<void>;

/** The members of one meeting that are on this task. */
interface Table {
  /** By rank. */
  readonly parts: Map<number, readonly Part[]>;
  readonly waiters: { resolve(results: Part[]): void; reject(error: unknown): void }[];
}

const merges = { sum: add, prod: multiply, min: minimum, max: maximum };

const addressOf = ({ contents }: Part): number => (contents.buffer as CpuBuffer).address;

export class Exchange {
  private readonly tables = new Map<number, Table>();

  constructor(private readonly devices: DeviceSet) {}

  /** The last of a task's members to come does the work, and all share its results. */
  share(
    meeting: Meeting,
    movement: Movement,
    parts: readonly Part[],
    runContext: RunContext,
    enter: EnterMpi,
  ): Promise<Part[]> {
    const { id, rank, homes } = meeting;
    const table: Table = this.tables.get(id) ?? { parts: new Map(), waiters: [] };
    this.tables.set(id, table);
    table.parts.set(rank, parts);
    const shared = new Promise<Part[]>((resolve, reject) =>
      table.waiters.push({ resolve, reject }),
    );
    if (table.parts.size < homes.filter((home) => home === ownTask()).length) return shared;
    this.tables.delete(id);
    const local = new Map([...table.parts].sort(([a], [b]) => a - b));
    this.move(movement, local, homes, runContext, enter).then(
      (results) => {
        for (const { resolve } of table.waiters) resolve(results.map(retained));
        releaseValues(results);
      },
      (error) => {
        for (const { reject } of table.waiters) reject(error);
      },
    );
    return shared;
  }

  /** All that can fail comes before `enter`, since MPI cannot be left halfway. */
  private async move(
    movement: Movement,
    local: Table["parts"],
    homes: readonly number[],
    runContext: RunContext,
    enter: EnterMpi,
  ): Promise<Part[]> {
    const members = [...local.values()];
    const tasks = [...new Set(homes)].sort((a, b) => a - b);
    if (members[0].length === 0) return [];
    const isAlone = tasks.length === 1;
    const held: Part[] = [];
    const keep = (parts: readonly Part[]) => parts.map((part) => held[held.push(part) - 1]);
    const allocate = (specs: readonly KnownSpec[]) =>
      specs.flatMap(({ dtype, shape }) => {
        const contents = Storage.allocate(
          runContext.host.device,
          runContext.account,
          byteSize({ dtype, shape }),
        );
        return keep([{ dtype, shape, contents }]);
      });
    const eachPart = (
      results: readonly Part[],
      call: (mpi: Communicator, result: Part, at: number) => Promise<void>,
    ) =>
      enter(tasks, async (mpi) => {
        for (const [at, result] of results.entries()) await call(mpi, result, at);
      });
    try {
      let results: readonly Part[];
      if (movement.kind === "broadcast") {
        const sender = homes[movement.root];
        results = local.get(movement.root) ?? allocate(members[0]);
        if (!isAlone)
          await eachPart(results, (mpi, part) =>
            mpi.broadcast(addressOf(part), byteSize(part), sender),
          );
      } else if (isAlone) results = keep(await this.combine(movement, members, runContext));
      else if (movement.kind === "reduce") {
        const own = keep(await this.combine(movement, members, runContext));
        results = allocate(own);
        await eachPart(results, (mpi, part, at) =>
          mpi.reduce(
            addressOf(own[at]),
            addressOf(part),
            byteSize(part),
            part.dtype,
            movement.merge,
          ),
        );
      } else {
        results = allocate(members[0].map((part) => gathered(part, homes.length)));
        await eachPart(results, (mpi, part, at) => {
          const own = members.map((parts) => addressOf(parts[at]));
          return mpi.gather(own, addressOf(part), byteSize(members[0][at]), homes);
        });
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
    if (members.length === 1) return members[0].map(retained);
    const count = members[0].length;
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

function gathered(part: KnownSpec, members: number): KnownSpec {
  if (byteSize(part) > mostGatheredBytes) {
    const message = `between tasks, each member can give at most ${formatByteSize(mostGatheredBytes)} a tensor`;
    throw new StatusError("RESOURCE_EXHAUSTED", message);
  }
  return { dtype: part.dtype, shape: [part.shape[0] * members, ...part.shape.slice(1)] };
}
