/** Runs pending ops and fills their handles. A fault spoils only the tensors that depend on it. */

import { addAbortListener } from "node:events";
import { releaseAll } from "../core/counted.ts";
import type { Scalar } from "../core/scalar.ts";
import { asStatus, StatusError } from "../core/status.ts";
import type { CheckFailure, Device, Executable } from "../devices/device.ts";
import type { Evaluator } from "../graph/properties.ts";
import { Breath } from "./breath.ts";
import type { CompileQuota } from "./compile-quota.ts";
import { endOfPlan } from "./cuts.ts";
import { evaluate } from "./evaluate.ts";
import type { Handle } from "./handle.ts";
import { type MemoryAccount, Storage } from "./memory-account.ts";
import { contentsOn, isElsewhere } from "./mirrors.ts";
import { type PendingGraph, type PendingOp, pendingGraph } from "./pending.ts";
import type { CompiledGraph } from "./plan-cache.ts";
import type { Profile } from "./profile.ts";
import type { Site } from "./site.ts";

export class Runner {
  profile: Profile | undefined;
  /** That of the current `run`. There is one at a time. */
  private signal = new AbortController().signal;
  private readonly breath = new Breath();

  constructor(
    private readonly host: Device,
    private readonly account: MemoryAccount,
    readonly compiles: CompileQuota,
    private readonly onFault: (fault: StatusError) => void,
    /** Fills the outputs of a dynamic op, or rejects. */
    private readonly interpret: (op: PendingOp, signal: AbortSignal) => Promise<void>,
  ) {}

  /** For the passes. Its memory is charged to this session. */
  evaluator(signal: AbortSignal): Evaluator {
    return (graph) => evaluate(graph, this.host, this.account, signal);
  }

  /** Takes over the ops' references. Errors end up in the handles; it never rejects. */
  async run(ops: readonly PendingOp[], signal: AbortSignal): Promise<void> {
    this.signal = signal;
    for (let start = 0, end = 0; start < ops.length; start = end) {
      if (start > 0) await this.breath.takeIfDue();
      end = endOfPlan(ops, start);
      if (end > start) await this.runPlanned(ops.slice(start, end));
      else for (const op of this.dropSpoiled([ops[end++]])) await this.runDynamic(op);
    }
  }

  private async runDynamic(op: PendingOp): Promise<void> {
    try {
      await this.interpret(op, this.signal);
    } catch (thrown) {
      const fault = asStatus(thrown);
      for (const output of op.outputs) output.fill(fault);
      this.onFault(fault);
    }
    releaseAll(op.inputs);
  }

  private async runPlanned(ops: readonly PendingOp[]): Promise<void> {
    if (ops.length === 0) return;
    const graph = pendingGraph(ops);
    if (graph.parameters.some(({ fault }) => fault)) return this.runPlanned(this.dropSpoiled(ops));
    const { site } = ops[0];
    let fetching = graph.parameters.some((input) => isElsewhere(input, site.device));
    try {
      this.signal.throwIfAborted();
      const given = fetching
        ? await this.fetch(graph.parameters, site)
        : graph.parameters.map(({ contents }) => contents as Storage | Scalar);
      fetching = false;
      await this.execute(ops, graph, given);
    } catch (thrown) {
      const error = asStatus(thrown);
      // Halving finds the op that does not fit, and frees what the ops before it no longer need.
      // It also spares the ops that do not read from a lost device.
      if ((fetching || error.code === "RESOURCE_EXHAUSTED") && ops.length > 1) {
        await this.runPlanned(ops.slice(0, ops.length >> 1));
        return this.runPlanned(ops.slice(ops.length >> 1));
      }
      const [{ signature, origin }] = ops;
      const fault = ops.length === 1 ? error.within(signature.op).at(origin) : error;
      for (const handle of graph.live) handle.fill(fault);
      this.onFault(fault);
    }
    for (const { inputs } of ops) releaseAll(inputs);
  }

  private dropSpoiled(ops: readonly PendingOp[]): PendingOp[] {
    return ops.filter(({ inputs, outputs }) => {
      const fault = inputs.find((input) => input.fault)?.fault;
      if (!fault) return true;
      for (const output of outputs) output.fill(fault);
      releaseAll(inputs);
      return false;
    });
  }

  private async fetch(inputs: readonly Handle[], site: Site): Promise<(Storage | Scalar)[]> {
    const account = this.account.on(site.memory);
    const fetched = [];
    for (const input of inputs)
      fetched.push(await contentsOn(site.device, input, account, this.signal, this.profile));
    return fetched;
  }

  private async execute(
    ops: readonly PendingOp[],
    graph: PendingGraph,
    given: readonly (Storage | Scalar)[],
  ): Promise<void> {
    const { signal, profile } = this;
    const [{ site, lack }] = ops;
    const [{ plans }, account] = [site, this.account.on(site.memory)];
    const compiled = plans.find(graph.key) ?? (await plans.add(graph, this.evaluator(signal)));
    if (profile) await unlessAborted(compiled.whenFused(this.compiles), signal);
    const executable =
      compiled.fused ??
      (await unlessAborted(compiled.executable(account.available, this.compiles), signal));
    const { resultBytes, arenaBytes, outputs } = executable.plan;
    const allocated: Storage[] = [];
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
        timer: profile?.timer(executable.plan.kernels, site.name, lack),
      });
      const spoiled =
        failures.length > 0
          ? this.spread(ops, blame(ops, compiled, executable, failures))
          : undefined;
      graph.live.forEach((handle, at) => {
        const { space, index } = outputs[at];
        handle.fill(spoiled?.get(handle) ?? (space === "result" ? allocated : given)[index]);
      });
    } finally {
      releaseAll(allocated);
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
      if (!inherited) this.onFault(fault);
      for (const output of op.outputs) spoiled.set(output, fault);
    }
    return spoiled;
  }
}

/** A compile cannot be stopped, and others may want it, but a cancelled session need not wait. */
async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  let listener: Disposable | undefined;
  const aborted = new Promise<never>((_, reject) => {
    listener = addAbortListener(signal, () => reject(signal.reason));
  });
  return Promise.race([work, aborted]).finally(() => listener?.[Symbol.dispose]());
}

/** Ops that share a check, as a lookup and its gradient do, share one error. */
function blame(
  ops: readonly PendingOp[],
  compiled: CompiledGraph,
  { plan }: Executable,
  failures: readonly CheckFailure[],
): Map<PendingOp, StatusError> {
  const faults = new Map<PendingOp, StatusError>();
  for (const { check, index } of failures.toReversed()) {
    const { primitive } = plan.checks[check];
    const sites = compiled.sitesOf(plan, check);
    const size = primitive.kind === "checkIndex" ? primitive.size : 0;
    const outOfRange = `index ${index} is out of range for an axis of size ${size}`;
    const fault = (sites[0].fault ?? new StatusError("OUT_OF_RANGE", outOfRange))
      .within(sites[0].op)
      .at(sites[0].origin ?? ops[sites[0].node].origin);
    for (const { node } of sites) faults.set(ops[node], fault);
  }
  return faults;
}
