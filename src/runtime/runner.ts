/** Runs pending ops and fills their handles. A fault spoils only the tensors that depend on it. */

import { releaseAll } from "../core/counted.ts";
import type { Scalar } from "../core/scalar.ts";
import { byteSize } from "../core/spec.ts";
import { asStatus, StatusError } from "../core/status.ts";
import { TimeSlice } from "../core/time-slice.ts";
import { unlessAborted } from "../core/waiting.ts";
import type { CheckFailure, Executable } from "../devices/device.ts";
import { endOfPlan } from "./cuts.ts";
import { type Data, type Delegate, releaseValues } from "./delegate.ts";
import { FaultLog } from "./fault-log.ts";
import { Growable } from "./growable.ts";
import type { EagerVariable, Handle } from "./handle.ts";
import type { LocalDevice } from "./local-device.ts";
import { type MemoryAccount, Storage } from "./memory-account.ts";
import { type NewValues, type PendingGraph, type PendingOp, pendingGraph } from "./pending.ts";
import { insertCopies } from "./placement/copies.ts";
import type { CompiledGraph } from "./planning/compiled-graph.ts";
import { evaluate } from "./planning/evaluate.ts";
import type { Requester } from "./planning/plan-cache.ts";
import type { RunContext } from "./run-context.ts";

/** What a runner leaves to its context. */
export interface Supervisor {
  /** The op failed, or could not run. */
  onMissed(op: PendingOp, fault: StatusError, runContext: RunContext): void;
  /** Fills the outputs of a dynamic op, or rejects. */
  runDynamic(op: PendingOp, runContext: RunContext): Promise<void>;
}

export class Runner {
  readonly faults = new FaultLog();
  private readonly timeSlice = new TimeSlice();

  constructor(
    /** Its signal is that of the current `run`. There is one at a time. */
    public runContext: RunContext,
    private readonly supervisor: Supervisor,
  ) {}

  /** Memory that planning needs for constants is charged to this session. */
  requester(signal: AbortSignal): Requester {
    const { host, account } = this.runContext;
    return { runOnHost: (plan) => evaluate(plan, host.device, account, signal), signal };
  }

  /** Takes over the ops' references. Errors end up in the handles; it never rejects. */
  async run(ops: readonly PendingOp[], signal: AbortSignal, newValues?: NewValues): Promise<void> {
    if (signal !== this.runContext.signal) this.runContext = { ...this.runContext, signal };
    for (let start = 0, end = 0; start < ops.length; start = end) {
      if (start > 0) await this.timeSlice.yieldIfDue();
      end = endOfPlan(ops, start);
      if (end === start) {
        for (const op of this.dropSpoiled([ops[end++]])) await this.runDynamic(op);
        continue;
      }
      const part = await insertCopies(ops.slice(start, end), this.runContext, this.faults);
      end = start + part.length;
      // Only a step's last plan may write over variables, since nothing can fail after it.
      await this.runPlanned(part, end === ops.length ? newValues : undefined);
    }
  }

  private async runDynamic(op: PendingOp): Promise<void> {
    try {
      await this.supervisor.runDynamic(op, this.runContext);
    } catch (thrown) {
      this.fail([op], op.outputs, asStatus(thrown));
    }
    releaseAll(op.inputs);
  }

  private async runPlanned(ops: readonly PendingOp[], newValues?: NewValues): Promise<void> {
    if (ops.length === 0) return;
    const { target } = ops[0];
    const writesInPlace = target.kind === "local" && target.device.commits;
    const graph = pendingGraph(ops, {
      newValues: writesInPlace && isSound(newValues) ? newValues : undefined,
      spareBytes: writesInPlace ? this.runContext.account.available : 0,
    });
    if (graph.parameters.some(({ fault }) => fault)) return this.runPlanned(this.dropSpoiled(ops));
    const given = graph.parameters.map(
      ({ contents }, at) => graph.growables.get(at)?.storage ?? (contents as Data),
    );
    try {
      this.runContext.signal.throwIfAborted();
      if (target.kind === "local")
        await this.execute(ops, target, graph, given as (Storage | Scalar)[]);
      else await this.delegate(target, graph, given);
    } catch (thrown) {
      const error = asStatus(thrown);
      // Halving finds the op that does not fit, and frees what the ops before it no longer need.
      const isTooLarge = error.code === "RESOURCE_EXHAUSTED" && target.kind === "local";
      if (isTooLarge && ops.length > 1) {
        await this.runPlanned(ops.slice(0, ops.length >> 1));
        return this.runPlanned(ops.slice(ops.length >> 1), newValues);
      }
      const [{ signature, origin }] = ops;
      this.fail(ops, graph.live, ops.length === 1 ? error.within(signature.op).at(origin) : error);
    }
    for (const { inputs } of ops) releaseAll(inputs);
  }

  private fail(ops: readonly PendingOp[], outputs: readonly Handle[], fault: StatusError): void {
    for (const output of outputs) output.fill(fault);
    this.faults.add(fault);
    for (const op of ops) this.supervisor.onMissed(op, fault, this.runContext);
  }

  private dropSpoiled(ops: readonly PendingOp[]): PendingOp[] {
    return ops.filter((op) => {
      const fault = op.inputs.find((input) => input.fault)?.fault;
      if (!fault) return true;
      for (const output of op.outputs) output.fill(fault);
      releaseAll(op.inputs);
      this.supervisor.onMissed(op, fault, this.runContext);
      return false;
    });
  }

  private async delegate(
    device: Delegate,
    graph: PendingGraph,
    given: readonly Data[],
  ): Promise<void> {
    const inputs = graph.parameters.map(({ dtype, shape }, at) => ({
      dtype,
      shape,
      contents: given[at],
    }));
    const { outputs, faults } = await device.run(
      graph.build(true),
      inputs,
      this.runContext,
      graph.key,
    );
    for (const [at, handle] of graph.live.entries()) handle.fill(outputs[at].contents);
    releaseValues(outputs);
    for (const fault of faults) this.faults.add(fault);
  }

  private async execute(
    ops: readonly PendingOp[],
    target: LocalDevice,
    graph: PendingGraph,
    given: readonly (Storage | Scalar)[],
  ): Promise<void> {
    const { signal, profile, compiles } = this.runContext;
    const [{ lack }] = ops;
    const [{ plans }, account] = [target, this.runContext.account.on(target.memory)];
    const compiled = plans.find(graph.key) ?? (await plans.add(graph, this.requester(signal)));
    // A compile cannot be stopped, and others may want it, but a cancelled session need not wait.
    if (profile) await unlessAborted(compiled.whenFused(compiles), signal);
    const executable =
      compiled.fused ??
      (await unlessAborted(compiled.executable(account.available, compiles), signal));
    const { resultBytes, arenaBytes, outputs, rooms } = executable.plan;
    const [allocated, growables] = [[] as Storage[], [] as Growable[]];
    let isStopped = false;
    try {
      for (const bytes of [...resultBytes, arenaBytes]) {
        allocated.push(Storage.allocate(plans.device, account, bytes));
      }
      const buffers = allocated.map(({ buffer }) => buffer);
      const failures = await executable.run({
        parameters: given.map((contents) =>
          contents instanceof Storage ? contents.buffer : contents,
        ),
        results: buffers.slice(0, -1),
        arena: buffers[resultBytes.length],
        signal,
        timer: profile?.timer(executable.plan, target.name, lack),
        async keepVariables() {
          const variables = executable.plan.overwritten.flatMap(
            (at) => graph.variables.get(at) ?? [],
          );
          isStopped = !(await moveToCopies(variables, account));
          return !isStopped;
        },
      });
      if (isStopped && failures.length > 0) {
        const [fault] = blame(ops, graph, compiled, executable, failures).values();
        return this.fail(ops, graph.live, fault);
      }
      const spoiled =
        failures.length > 0
          ? this.spread(ops, blame(ops, graph, compiled, executable, failures))
          : undefined;
      const contents: Data[] = outputs.map(
        ({ space, index }) => (space === "result" ? allocated : given)[index],
      );
      for (const [at, axis, capacity] of rooms) {
        if (graph.live[at].shape[axis] === capacity) continue;
        const growable = new Growable(contents[at] as Storage, axis, capacity);
        growables.push(growable);
        contents[at] = growable;
      }
      for (const [at, handle] of graph.live.entries())
        handle.fill(spoiled?.get(handle) ?? contents[at]);
    } finally {
      releaseAll(allocated);
      releaseAll(growables);
    }
  }

  /** A fault in an op whose input was already spoiled is a mere consequence, and is not reported. */
  private spread(
    ops: readonly PendingOp[],
    faults: ReadonlyMap<PendingOp, StatusError>,
  ): Map<Handle, StatusError> {
    const spoiled = new Map<Handle, StatusError>();
    for (const op of ops) {
      const inherited = op.inputs.map((input) => spoiled.get(input)).find((fault) => fault);
      const fault = inherited ?? faults.get(op);
      if (!fault) continue;
      if (!inherited) this.faults.add(fault);
      for (const output of op.outputs) spoiled.set(output, fault);
    }
    return spoiled;
  }
}

const isSound = (newValues: NewValues | undefined): boolean =>
  newValues !== undefined && ![...newValues.values()].some(({ fault }) => fault);

/** Gives each variable a buffer that no plan is about to write. False if there is no room. */
async function moveToCopies(
  variables: readonly EagerVariable[],
  account: MemoryAccount,
): Promise<boolean> {
  try {
    for (const { value } of variables) {
      const old = value.contents as Storage;
      value.contents = await old.copy(account, byteSize(value));
      old.release();
    }
    return true;
  } catch (error) {
    if (asStatus(error).code === "RESOURCE_EXHAUSTED") return false;
    throw error;
  }
}

/** Ops that share a check, as a lookup and its gradient do, share one error. */
function blame(
  ops: readonly PendingOp[],
  { growables }: PendingGraph,
  compiled: CompiledGraph,
  { plan }: Executable,
  failures: readonly CheckFailure[],
): Map<PendingOp, StatusError> {
  const faults = new Map<PendingOp, StatusError>();
  const [sitesOf, opAt] = [compiled.faultSites(), (node: number) => ops[node - growables.size]];
  for (const { check, index } of failures.toReversed()) {
    const sites = sitesOf[check];
    const outOfRange = `index ${index} is out of range for an axis of size ${plan.checks[check]}`;
    const fault = (sites[0].fault ?? new StatusError("OUT_OF_RANGE", outOfRange))
      .within(sites[0].op)
      .at(sites[0].origin ?? opAt(sites[0].node).origin);
    for (const { node } of sites) faults.set(opAt(node), fault);
  }
  return faults;
}
