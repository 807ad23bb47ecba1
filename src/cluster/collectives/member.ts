/** Carries out one member's part in a collective. */

import { addAbortListener } from "node:events";
import { byteSize, formatSpec, type KnownSpec } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { allOrNone, unlessAborted } from "../../core/waiting.ts";
import type { Signature } from "../../ir/graph.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import type { EffectHandler } from "../../runtime/effects.ts";
import { contentsOn, stored } from "../../runtime/placement/mirrors.ts";
import type { Caller, RunContext } from "../../runtime/run-context.ts";
import { compute } from "../../runtime/run-graph.ts";
import type { World } from "../mpi/world.ts";
import {
  type Call,
  type Channel,
  fromPlain,
  inBackground,
  type PlainError,
  toPlain,
} from "../tasks/channel.ts";
import { type Arrival, Coordinator, type Meeting, type Party } from "./coordinator.ts";
import { type EnterMpi, Exchange, type Movement, type Part } from "./exchange.ts";
import type { Membership } from "./ops.ts";
import { type CollectiveAttrs, type Member, routines } from "./routines.ts";

const coordinatorTask = 0;
/** The coordinator's deadline says who is missing, so it gets the first word. */
const graceSeconds = 2;

const attrsOf = ({ attrs }: Signature) => attrs as unknown as CollectiveAttrs;

function partyOf({ group: key }: Membership, { caller, replica }: RunContext): Party | undefined {
  const holder = key === null ? replica?.run : caller.session;
  return holder === undefined
    ? undefined
    : { tenant: caller.tenant, key, holder, replica: replica?.rank };
}

/** Members may have their program in different folders, and reach the call by different paths. */
const lineOf = (origin: string): string =>
  origin
    .split("\n")[0]
    .replace(/^.*[/\\]/, "")
    .replace(/\)$/, "");

function termsOf(signature: Signature, inputs: readonly KnownSpec[], origin?: string): string[] {
  const { instance, contents, reduction, root } = attrsOf(signature);
  const line = instance === 0 && origin ? `a call at ${lineOf(origin)}` : "a call at no known line";
  const how = reduction ? ` by ${reduction}` : root === undefined ? "" : ` from rank ${root}`;
  const specs = inputs.map((input, at) => `${formatSpec(input)} as tensor ${at}`);
  return [
    signature.op + how,
    `instance ${instance}`,
    `${inputs.length} tensors`,
    ...specs,
    line,
    contents || "tensors with no names",
  ];
}

export class Collectives implements EffectHandler {
  private readonly exchange: Exchange;
  private readonly meet: Call<Arrival, Meeting>;
  private readonly line: Call<[party: Party, tasks: number, seconds: number], number>;
  private readonly fail: Call<[Party, PlainError], void>;
  private readonly abortGroup: Call<[Party, string], void>;
  private readonly releaseHolder: Call<string, void>;

  constructor(
    private readonly devices: DeviceSet,
    private readonly channel: Channel,
    private readonly world?: World,
  ) {
    const coordinator = new Coordinator();
    this.exchange = new Exchange(devices);
    this.meet = channel.define("meet", (arrival, task) => coordinator.meet(arrival, task));
    this.line = channel.define("line", (request, task) => coordinator.line(...request, task));
    this.fail = channel.define("fail", ([party, error], task) =>
      coordinator.fail(party, fromPlain(error), task),
    );
    this.abortGroup = channel.define("abort", (request) => coordinator.abort(...request));
    this.releaseHolder = channel.define("release", (holder) => coordinator.release(holder));
  }

  abort({ tenant, session }: Caller, key: string, message: string): Promise<void> {
    return this.abortGroup(coordinatorTask, [{ tenant, key, holder: session as string }, message]);
  }

  /** For a session, or a run of a parallel device, that has ended. */
  release(holder: string): void {
    inBackground(this.releaseHolder(coordinatorTask, holder));
  }

  missed(signature: Signature, fault: StatusError, runContext: RunContext): void {
    const party = partyOf(attrsOf(signature), runContext);
    if (party) inBackground(this.fail(coordinatorTask, [party, toPlain(fault)]));
  }

  async runEffect(
    signature: Signature,
    inputs: readonly Computed[],
    runContext: RunContext,
    origin?: string,
  ): Promise<Computed[]> {
    const { size, group } = attrsOf(signature);
    const { replica, caller } = runContext;
    if (group === null && size !== (replica?.size ?? 1)) {
      const fact = replica
        ? `its parallel device has ${replica.size} components`
        : "it runs on no parallel device";
      throw invalid(`it has a size of ${size} and no group, but ${fact}`);
    }
    if (group !== null && caller.session === undefined)
      throw new StatusError("FAILED_PRECONDITION", "only a session can be a member of a group");
    const held: Computed[] = [];
    const keep = <T extends Computed>(values: T[]) =>
      values.map((value) => held[held.push(value) - 1] as T);
    const share: Member["share"] = async (movement, values) => {
      const parts = keep(
        await allOrNone(
          values.map((value) => onHost(value, runContext)),
          (part) => releaseValues([part]),
        ),
      );
      const terms = termsOf(signature, inputs, origin);
      const { rank, results } = await this.share(signature, terms, movement, parts, runContext);
      return { rank, results: keep(results) };
    };
    const member: Member = {
      ...attrsOf(signature),
      inputs,
      replicaRank: replica?.rank ?? 0,
      share,
      compute: async (values, body) => keep(await compute(this.devices, values, runContext, body)),
    };
    try {
      return (await routines[signature.op](member)).map(retained);
    } finally {
      releaseValues(held);
    }
  }

  /** A member may stop waiting, but the work goes on with its buffers: MPI cannot be cancelled. */
  private async share(
    signature: Signature,
    terms: string[],
    movement: Movement,
    given: Part[],
    runContext: RunContext,
  ): Promise<{ rank: number; results: Part[] }> {
    const { size, timeout: seconds } = attrsOf(signature);
    const party = partyOf(attrsOf(signature), runContext) as Party;
    const enter: EnterMpi = async (tasks, work) =>
      this.world?.inTurn(
        await this.line(coordinatorTask, [party, tasks.length, seconds]),
        tasks,
        work,
      );
    runContext.signal.throwIfAborted();
    const parts = given.map(retained);
    const sharing = this.meet(coordinatorTask, { ...party, size, seconds, terms })
      .then(async (meeting) => ({
        rank: meeting.rank,
        results: await this.exchange.share(meeting, movement, parts, runContext, enter),
      }))
      .finally(() => releaseValues(parts));

    const patience = new AbortController();
    const overdue = () =>
      patience.abort(new StatusError("DEADLINE_EXCEEDED", `it did not end within ${seconds} s`));
    const timer = seconds > 0 ? setTimeout(overdue, (seconds + graceSeconds) * 1000) : undefined;
    const listeners = [runContext.signal, this.channel.lost].map((signal) =>
      addAbortListener(signal, () => patience.abort(signal.reason)),
    );
    const startMs = performance.now();
    try {
      return await unlessAborted(sharing, patience.signal, ({ results }) => releaseValues(results));
    } finally {
      clearTimeout(timer);
      for (const listener of listeners) listener[Symbol.dispose]();
      const bytes = parts.reduce((sum, part) => sum + byteSize(part), 0);
      const summary = { name: signature.op, ops: [], operations: 0, bytes };
      runContext.profile?.add(summary, runContext.host.name, startMs, performance.now() - startMs);
    }
  }
}

async function onHost(value: Computed, runContext: RunContext): Promise<Part> {
  const { dtype, shape } = value;
  const contents = await contentsOn(runContext.host, value, runContext);
  return { dtype, shape, contents: await stored({ dtype, shape, contents }, runContext) };
}
