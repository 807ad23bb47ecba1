/** Carries out the collective ops: finds a member its team, and keeps its wait within bounds. */

import { addAbortListener } from "node:events";
import { byteSize } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { allOrNone, unlessAborted } from "../../core/waiting.ts";
import { ownTask } from "../../devices/backend.ts";
import { Graph, graphOfOp, type Signature } from "../../ir/graph.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import type { EffectHandler, StagedEffect } from "../../runtime/effects.ts";
import type { PendingOp } from "../../runtime/pending.ts";
import type { Caller, Replica, RunContext } from "../../runtime/run-context.ts";
import { resultsOf, runGraph } from "../../runtime/run-graph.ts";
import type { World } from "../mpi/world.ts";
import type { Channel } from "../tasks/channel.ts";
import { attrsOf, bucketsOf, CollectiveCall, onHost, type Request, rankOf } from "./call.ts";
import { disagreeOnSize, type Party, titleOf } from "./coordinator.ts";
import { Exchange } from "./exchange.ts";
import { lateness, type Seat } from "./team.ts";
import { Teams } from "./teams.ts";

/** The coordinator's deadline says who is missing, so it gets the first word. */
const graceSeconds = 2;

/** The components of one run of a parallel device are a team from the start. */
const seatIn = ({ run, rank, homes }: Replica): Seat => ({
  team: run,
  title: "the parallel device",
  rank,
  homes,
});

function partyOf(key: string, { caller, replica }: RunContext): Party | undefined {
  const { tenant, session } = caller;
  return session === undefined ? undefined : { tenant, key, session, replica: replica?.rank };
}

export class Collectives implements EffectHandler {
  private readonly exchange: Exchange;
  private readonly teams: Teams;

  constructor(
    private readonly devices: DeviceSet,
    private readonly channel: Channel,
    world?: World,
  ) {
    this.exchange = new Exchange(devices, world);
    this.teams = new Teams(channel);
  }

  abort({ tenant, session }: Caller, key: string, message: string): Promise<void> {
    return this.teams.abort({ tenant, key, session: session as string }, message);
  }

  /** For a session that has ended. */
  release(session: string): void {
    this.teams.endSession(session);
  }

  endRun(replica: Replica): void {
    this.teams.dissolve(seatIn(replica));
  }

  missed(signature: Signature, fault: StatusError, runContext: RunContext): void {
    const { group } = attrsOf(signature);
    const code = fault.code === "CANCELLED" ? "ABORTED" : fault.code;
    const failureIn = (title: string) => {
      const message = `a member of ${title} failed on task ${ownTask()}: ${fault.message}`;
      return new StatusError(code, message, fault.reason);
    };
    const party = group === null ? undefined : partyOf(group, runContext);
    const seat = group === null && runContext.replica && seatIn(runContext.replica);
    if (party) this.teams.fail(party, failureIn(titleOf(party.key)));
    else if (seat) this.teams.break(seat, failureIn(seat.title));
  }

  stage(
    { signature, inputs, origin }: PendingOp,
    runContext: RunContext,
  ): StagedEffect | undefined {
    const request = { signature, inputs, origin, runContext };
    const seat = this.knownSeat(request);
    if (seat?.homes.length !== attrsOf(signature).size || !this.teams.isSound(seat.team)) return;
    if (bucketsOf(inputs, seat).length === 1) return;
    const call = this.begin(seat, request);
    return {
      buckets: call.buckets,
      send: (bucket, values) => call.send(bucket, values),
      finish: (values) => this.finish(call, request, values),
      close: () => call.close(),
    };
  }

  async runEffect(
    signature: Signature,
    inputs: readonly Computed[],
    runContext: RunContext,
    origin?: string,
  ): Promise<Computed[]> {
    const { size, group } = attrsOf(signature);
    const { replica } = runContext;
    const request = { signature, inputs, origin, runContext };
    if (group === null) {
      if (size !== (replica?.homes.length ?? 1)) {
        const fact = replica
          ? `its parallel device has ${replica.homes.length} components`
          : "it runs on no parallel device";
        throw invalid(`it has a size of ${size} and no group, but ${fact}`);
      }
      if (signature.op === "group_rank") return [rankOf(replica ?? { rank: 0 })];
      if (size === 1) return inputs.map(retained);
    }
    const seat = this.knownSeat(request) ?? (await this.join(request));
    if (size !== seat.homes.length) throw disagreeOnSize(seat.title, seat.homes.length, size);
    if (seat.homes[seat.rank] !== ownTask()) return this.forward(seat, request, inputs);
    const call = this.begin(seat, request);
    return this.finish(call, request, inputs).finally(() => call.close());
  }

  private knownSeat({ signature, runContext }: Request): Seat | undefined {
    const { group } = attrsOf(signature);
    if (group === null) return runContext.replica && seatIn(runContext.replica);
    const party = partyOf(group, runContext);
    return party && this.teams.seatOf(party);
  }

  private join({ signature, runContext }: Request): Promise<Seat> {
    const { group, size, timeout: seconds } = attrsOf(signature);
    const party = partyOf(group as string, runContext);
    if (!party)
      throw new StatusError("FAILED_PRECONDITION", "only a session can be a member of a group");
    const late = () => new StatusError("DEADLINE_EXCEEDED", `it did not end within ${seconds} s`);
    const joining = this.teams.join({ ...party, size, seconds });
    return this.wait(joining, runContext, seconds && seconds + graceSeconds, late);
  }

  private begin(seat: Seat, request: Request): CollectiveCall {
    const team = this.teams.get(seat.team);
    return new CollectiveCall(this.devices, this.exchange, team, seat, request);
  }

  private async finish(
    call: CollectiveCall,
    { signature, runContext }: Request,
    inputs: readonly Computed[],
  ): Promise<Computed[]> {
    const { seat, team } = call;
    const { timeout: seconds } = attrsOf(signature);
    const late = () => {
      const error = lateness(seat.title, seconds, team.whoCame(seat), seat.homes.length);
      this.teams.break(seat, error);
      return error;
    };
    const startMs = performance.now();
    await call.sendRest(inputs);
    const waiting = this.wait(call.arrivals(), runContext, seconds, late);
    const arrivals = await (this.exchange.world?.messages.hurry(waiting) ?? waiting);
    const bytes = inputs.reduce((sum, input) => sum + byteSize(input), 0);
    const summary = { name: signature.op, ops: [], operations: 0, bytes };
    runContext.profile?.add(summary, runContext.host.name, startMs, performance.now() - startMs);
    return call.results(arrivals);
  }

  /** A member's seat is on the task of its first call, where the others expect its tensors. */
  private async forward(
    { homes, rank }: Seat,
    { signature, origin, runContext }: Request,
    inputs: readonly Computed[],
  ): Promise<Computed[]> {
    const { devices } = this;
    const { parameters, nodes, outputs } = graphOfOp(signature);
    const graph = new Graph(parameters, [{ ...nodes[0], origin }], outputs);
    const home = await devices.resolve(`/task:${homes[rank]}`);
    const results = resultsOf(await runGraph(devices, home, graph, inputs, runContext));
    const fetching = results.map((result) => onHost(result, runContext));
    return allOrNone(fetching, (part) => releaseValues([part])).finally(() =>
      releaseValues(results),
    );
  }

  /** Until a cancel, the loss of a task, or `seconds` if that is not 0. */
  private async wait<T>(
    work: Promise<T>,
    { signal }: RunContext,
    seconds: number,
    late: () => StatusError,
  ): Promise<T> {
    const patience = new AbortController();
    const timer =
      seconds > 0 ? setTimeout(() => patience.abort(late()), seconds * 1000) : undefined;
    const listeners = [signal, this.channel.lost].map((each) =>
      addAbortListener(each, () => patience.abort(each.reason)),
    );
    try {
      return await unlessAborted(work, patience.signal);
    } finally {
      clearTimeout(timer);
      for (const listener of listeners) listener[Symbol.dispose]();
    }
  }
}
