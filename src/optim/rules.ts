/** What each optimiser keeps for a parameter, and the op that updates both. */

import { invalid } from "../core/status.ts";
import type { Attrs } from "../ir/graph.ts";
import { apply } from "../ops/apply.ts";
import type { Tensor } from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";
import { zeros } from "../ops/table/arrays/creation.ts";

export interface Update {
  readonly parameter: Tensor;
  readonly gradient: Tensor;
  readonly slots: readonly Tensor[];
  readonly lr: Tensor;
  /** How many gradients the parameter has had, this one included. */
  count(): Tensor;
}

export interface Rule {
  /** Its attrs are the optimiser's settings. */
  readonly op: string;
  slots(settings: Attrs): readonly string[];
  check(settings: Attrs): void;
  /** The parameter's new value, then those of its slots. */
  update(update: Update, settings: Attrs): Tensor[];
}

/** Half floats are too coarse to add small steps up in. */
export const slotDType = ({ dtype }: { dtype: string }) =>
  dtype === "float64" ? "float64" : "float32";

function requireFrom(settings: Attrs, names: readonly string[], below = Infinity): void {
  for (const name of names) {
    const value = (settings[name] ?? 0) as number;
    if (value >= 0 && value < below) continue;
    const range = below === Infinity ? "finite and at least 0" : `from 0 up to ${below}`;
    throw invalid(`${name} must be ${range}, got ${value}`);
  }
}

const sgd: Rule = {
  op: "sgd_step",
  slots: ({ momentum }) => (momentum ? ["velocity"] : []),
  check(settings) {
    requireFrom(settings, ["momentum", "weight_decay"]);
    if (settings.nesterov && !settings.momentum) throw invalid("nesterov needs a momentum");
  },
  update({ parameter, gradient, slots, lr }, settings) {
    const velocity = slots[0] ?? zeros({ shape: [], dtype: slotDType(parameter) });
    return apply(findOp(this.op), [parameter, gradient, velocity, lr], settings);
  },
};

const adam = (op: string): Rule => ({
  op,
  slots: () => ["first_moment", "second_moment"],
  check(settings) {
    requireFrom(settings, ["beta1", "beta2"], 1);
    requireFrom(settings, ["eps", "weight_decay"]);
  },
  update: ({ parameter, gradient, slots, lr, count }, settings) =>
    apply(findOp(op), [parameter, gradient, ...slots, count(), lr], settings),
});

export const rules = { sgd, adam: adam("adam_step"), adamw: adam("adamw_step") };
