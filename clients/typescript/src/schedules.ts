/** Learning rates that follow the count of steps. They are data, which the server works out. */

import { asarray } from "./arrays.ts";
import { run } from "./dispatch.ts";
import { callSite, invalid } from "./errors.ts";
import { owned, scope } from "./scope.ts";
import { Tensor, type TensorLike } from "./tensor.ts";

/** Give it to an optimiser as its learning rate. */
export class Schedule {
  /** @internal */
  readonly fields: object;

  /** @internal */
  constructor(kind: string, fields: object) {
    this.fields = { kind, ...fields };
  }

  /** The rates after these numbers of steps. */
  at(steps: TensorLike): Tensor {
    return scope(() => {
      const counts = run("identity", [asarray(steps, { dtype: "float64" })]);
      const { session } = counts;
      const id = session.channel.reserveIds();
      const rates = owned(new Tensor(session, id, {}));
      const command = ["schedule", id, this.fields, counts.idIn(session, "schedule")];
      const [inputs, outputs] = [[counts.state], [rates.state]];
      session.channel.post({ command, site: callSite(), inputs, outputs });
      // The op's reply brings the spec.
      return run("identity", [rates]);
    });
  }
}

/** @internal */
export function onWire(rate: number | Schedule): unknown {
  if (rate instanceof Schedule) return rate.fields;
  if (typeof rate === "number") return rate;
  throw invalid("a learning rate is a number, or a schedule such as optim.cosineDecay gives");
}

/** From `start` to `end`, where it stays. What is left of the way is raised to `power`. */
export function linearSchedule(start: number, end: number, steps: number, power = 1): Schedule {
  return new Schedule("linear", { start, end, steps, power });
}

/** From `start` along half a cosine to `end`, where it stays. */
export function cosineDecay(start: number, steps: number, end = 0): Schedule {
  return new Schedule("cosine", { start, end, steps });
}

/** `start * factor ** (step / every)`. */
export function exponentialDecay(start: number, factor: number, every = 1): Schedule {
  return new Schedule("exponential", { start, factor, every });
}

/** `start * factor ** Math.floor(step / every)`. */
export function stepDecay(start: number, factor: number, every: number): Schedule {
  return new Schedule("exponential", { start, factor, every, staircase: true });
}

/** The next schedule or number takes over at each boundary, and counts its steps from there. */
export function joinSchedules(
  schedules: readonly (Schedule | number)[],
  boundaries: readonly number[],
): Schedule {
  return new Schedule("join", { schedules: schedules.map(onWire), boundaries: [...boundaries] });
}

/** A line from 0 to `peak` in `warmup` steps, then a cosine that reaches `end` at `steps`. */
export function warmupCosine(peak: number, warmup: number, steps: number, end = 0): Schedule {
  const decay = cosineDecay(peak, steps - warmup, end);
  return warmup ? joinSchedules([linearSchedule(0, peak, warmup), decay], [warmup]) : decay;
}
