/** Runs a function again and again, each time on the state that the run before it gave. */

import { releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { byteSize, formatSpec, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import type { Handle } from "../../runtime/handle.ts";
import { download } from "../../runtime/transfer.ts";
import { requireInline } from "../session/state.ts";
import type { Call } from "./batcher.ts";
import type { Input, Published } from "./function.ts";
import type { State } from "./states.ts";

/** Zeros, with no entries along an axis of unknown size. */
function initial(spec: TensorSpec): HostTensor {
  if (!spec.shape) throw invalid(`it is ${formatSpec(spec)}, so the first call must give it`);
  const known = { dtype: spec.dtype, shape: spec.shape.map((size) => size ?? 0) };
  attributed("the first call must give it", () => requireInline([known]));
  return new HostTensor(known.dtype, known.shape, new Uint8Array(byteSize(known)));
}

export interface Steps {
  /** By input. Only those that are state may be absent. */
  readonly given: readonly (HostTensor | undefined)[];
  readonly most: number;
  /** It changes only if every step succeeds. */
  readonly state?: State;
  /** Gets each step's results, without those that are state. */
  emit(results: readonly (HostTensor | undefined)[]): void | Promise<void>;
}

export async function runSteps(
  found: Published,
  { context, signal }: Call,
  { given, most, state, emit }: Steps,
): Promise<void> {
  const { inputs, outputNames, definition } = found;
  const next = new Map(
    definition.state?.map(([input, result]) => [input, outputNames.indexOf(result)]),
  );
  const [isKept, until] = [new Set(next.values()), outputNames.indexOf(definition.until as string)];
  const args: Input[] = inputs.map(
    (spec, at) =>
      given[at] ?? state?.tensors.get(spec.name) ?? attributed(spec.name, () => initial(spec)),
  );
  const timeSlice = new TimeSlice();
  let latest: Handle[] = [];
  try {
    for (let step = 0; step < most; step++) {
      await timeSlice.yieldIfDue();
      signal.throwIfAborted();
      const results = await found.start(context, args);
      releaseAll(latest);
      latest = results;
      const isRead = (at: number) => !isKept.has(at) || at === until;
      requireInline(results.filter((_, at) => isRead(at)));
      await context.sync();
      const values = await Promise.all(
        results.map((result, at) => (isRead(at) ? download(context, result) : undefined)),
      );
      for (const [at, { name }] of inputs.entries())
        if (next.has(name)) args[at] = results[next.get(name) as number];
      await emit(values.map((value, at) => (isKept.has(at) ? undefined : value)));
      if (values[until]?.bytes.every(Boolean)) break;
    }
    signal.throwIfAborted();
    if (!state) return;
    releaseAll(state.tensors.values());
    state.tensors = new Map([...next].map(([name, at]) => [name, latest[at].retain()]));
    state.version = found.version;
  } finally {
    releaseAll(latest);
  }
}
