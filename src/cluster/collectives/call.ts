/** One member's part in one collective, which travels in buckets. */

import { byteSize, formatSpec, type KnownSpec } from "../../core/spec.ts";
import { allOrNone } from "../../core/waiting.ts";
import type { Signature } from "../../ir/graph.ts";
import type { Tensor } from "../../ops/context.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { contentsOn, stored } from "../../runtime/placement/mirrors.ts";
import type { RunContext } from "../../runtime/run-context.ts";
import { compute } from "../../runtime/run-graph.ts";
import type { Exchange } from "./exchange.ts";
import { type CollectiveAttrs, type Routine, routines } from "./routines.ts";
import type { Part, Seat, Team } from "./team.ts";

/** Each bucket costs a vote and a cut in the plan, and the last one has nothing to hide behind. */
const [leastBucketBytes, mostBuckets] = [512 << 10, 16];

export const attrsOf = ({ attrs }: Signature) => attrs as unknown as CollectiveAttrs;

/** Neighbours in a model get their gradients together. It follows from the specs, so members agree. */
export function bucketsOf(specs: readonly KnownSpec[], { homes }: Seat): number[][] {
  if (homes.every((home) => home === homes[0])) return [[...specs.keys()]];
  const total = specs.reduce((sum, spec) => sum + byteSize(spec), 0);
  const fullAt = Math.max(leastBucketBytes, total / mostBuckets);
  const buckets: number[][] = [[]];
  let bytes = 0;
  for (const [at, spec] of specs.entries()) {
    if (bytes >= fullAt) {
      buckets.push([]);
      bytes = 0;
    }
    buckets[buckets.length - 1].push(at);
    bytes += byteSize(spec);
  }
  return buckets;
}

/** Members may have their program in different folders, and reach the call by different paths. */
const lineOf = (origin: string): string =>
  origin
    .split("\n")[0]
    .replace(/^.*[/\\]/, "")
    .replace(/\)$/, "");

export async function onHost(value: Computed, runContext: RunContext): Promise<Part> {
  const { dtype, shape } = value;
  const contents = await contentsOn(runContext.host, value, runContext);
  return { dtype, shape, contents: await stored({ dtype, shape, contents }, runContext) };
}

export interface Request {
  readonly signature: Signature;
  readonly inputs: readonly KnownSpec[];
  readonly origin: string | undefined;
  readonly runContext: RunContext;
}

export class CollectiveCall {
  readonly buckets: readonly (readonly number[])[];
  private readonly number: number;
  private readonly routines: readonly Routine[];
  /** What comes back for each bucket that has been sent. */
  private readonly moved: (Promise<Part[]> | undefined)[] = [];

  constructor(
    private readonly devices: DeviceSet,
    private readonly exchange: Exchange,
    readonly team: Team,
    readonly seat: Seat,
    private readonly request: Request,
  ) {
    const { signature, inputs } = request;
    this.number = team.nextCall(seat);
    this.buckets = bucketsOf(inputs, seat);
    this.routines = this.buckets.map((indices) =>
      routines[signature.op](
        attrsOf(signature),
        indices.map((at) => inputs[at]),
      ),
    );
  }

  async send(bucket: number, values: readonly Computed[]): Promise<void> {
    const { runContext } = this.request;
    const { movement } = this.routines[bucket];
    const { seat, team, exchange } = this;
    const packing = this.packed(this.routines[bucket], values);
    const moved = packing.then((parts) => {
      const round = `${this.number}.${bucket}`;
      const sharing = team.share(seat, round, this.termsOf(bucket), parts, (local, agree) =>
        exchange.move(movement, local, seat.homes, runContext, agree),
      );
      releaseValues(parts);
      return sharing;
    });
    this.moved[bucket] = moved;
    moved.catch(() => {});
    await packing.catch(() => {});
  }

  /** Sends the buckets that are left. */
  async sendRest(inputs: readonly Computed[]): Promise<void> {
    for (const [bucket, indices] of this.buckets.entries()) {
      const values = indices.map((at) => inputs[at]);
      if (!this.moved[bucket]) await this.send(bucket, values);
    }
  }

  /** What has come back for each bucket. It is borrowed until `close`. */
  arrivals(): Promise<Part[][]> {
    return Promise.all(this.moved as Promise<Part[]>[]);
  }

  async results(arrivals: readonly Part[][]): Promise<Computed[]> {
    const { seat, routines, request } = this;
    if (request.signature.op === "group_rank") return [rankOf(seat)];
    if (routines.every(({ unpack }) => !unpack)) return arrivals.flat().map(retained);
    return compute(this.devices, arrivals.flat(), request.runContext, (tensors) =>
      arrivals.flatMap(({ length }, bucket): Tensor[] => {
        const own = tensors.splice(0, length);
        return routines[bucket].unpack?.(own, seat.rank) ?? own;
      }),
    );
  }

  /** A member may stop waiting, but a transfer goes on with its buffers. */
  close(): void {
    for (const moved of this.moved.splice(0)) moved?.then(releaseValues, () => {});
  }

  private async packed({ pack }: Routine, values: readonly Computed[]): Promise<Part[]> {
    const { runContext } = this.request;
    runContext.signal.throwIfAborted();
    const packed = pack && (await compute(this.devices, values, runContext, pack));
    const moving = (packed ?? values).map((value) => onHost(value, runContext));
    return allOrNone(moving, (part) => releaseValues([part])).finally(() =>
      releaseValues(packed ?? []),
    );
  }

  private termsOf(bucket: number): string[] {
    const { signature, inputs, origin } = this.request;
    const { instance, contents, reduction, root } = attrsOf(signature);
    const how = reduction ? ` by ${reduction}` : root === undefined ? "" : ` from rank ${root}`;
    return [
      signature.op + how,
      `instance ${instance}`,
      `${inputs.length} tensors`,
      instance === 0 && origin ? `a call at ${lineOf(origin)}` : "a call at no known line",
      contents || "tensors with no names",
      ...this.buckets[bucket].map((at) => `${formatSpec(inputs[at])} as tensor ${at}`),
    ];
  }
}

export const rankOf = ({ rank }: Pick<Seat, "rank">): Computed => ({
  dtype: "int64",
  shape: [],
  contents: BigInt(rank),
});
