/** What each optimiser keeps for a parameter, and the op that updates both. */

import type { Shape } from "../core/shape.ts";
import { invalid } from "../core/status.ts";
import type { Attrs } from "../ir/graph.ts";
import { apply } from "../ops/apply.ts";
import type { Tensor } from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";
import { zeros } from "../ops/table/arrays/creation.ts";
import { ensureShape, reshape, reshapeLike } from "../ops/table/arrays/structure.ts";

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
  /** Those of its slots, if the rule is not elementwise. */
  shapes?(parameter: Shape): readonly Shape[];
  check(settings: Attrs): void;
  /** The parameter's new value, then those of its slots. */
  update(update: Update, settings: Attrs): Tensor[];
}

/** Half floats are too coarse to add small steps up in. */
export const slotDType = ({ dtype }: { dtype: string }) =>
  dtype === "float64" ? "float64" : "float32";

const unusedSlot = (parameter: Tensor) => zeros({ shape: [], dtype: slotDType(parameter) });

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
    const velocity = slots[0] ?? unusedSlot(parameter);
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

const adamw = adam("adamw_step");

const rmsprop: Rule = {
  op: "rmsprop_step",
  slots: ({ momentum, centered }) => [
    "second_moment",
    ...(momentum ? ["velocity"] : []),
    ...(centered ? ["first_moment"] : []),
  ],
  check(settings) {
    requireFrom(settings, ["alpha"], 1);
    requireFrom(settings, ["eps", "weight_decay", "momentum"]);
  },
  update({ parameter, gradient, slots, lr }, settings) {
    const [all, kept] = [this.slots({ momentum: 1, centered: true }), this.slots(settings)];
    const state = all.map((name) => slots[kept.indexOf(name)] ?? unusedSlot(parameter));
    const [value, ...next] = apply(findOp(this.op), [parameter, gradient, ...state, lr], settings);
    return [value, ...kept.map((name) => next[all.indexOf(name)])];
  },
};

const lion: Rule = {
  op: "lion_step",
  slots: () => ["first_moment"],
  check: adamw.check,
  update({ parameter, gradient, slots, lr }, settings) {
    return apply(findOp(this.op), [parameter, gradient, ...slots, lr], settings);
  },
};

const adafactor: Rule = {
  ...adam("adafactor_step"),
  slots: () => ["row_moment", "column_moment"],
  shapes: (shape) => (shape.length < 2 ? [shape, []] : [shape.with(-1, 1), shape.with(-2, 1)]),
  check(settings) {
    requireFrom(settings, ["eps", "min_scale", "weight_decay"]);
    const { beta2_decay = 0, d = 1 } = settings as Record<string, number>;
    if (!(beta2_decay <= 0)) throw invalid(`beta2_decay must be at most 0, got ${beta2_decay}`);
    if (!(d >= 1)) throw invalid(`d must be at least 1, got ${d}`);
  },
};

/** Vectors and scalars take AdamW's steps, and only they have a second moment. */
const muon: Rule = {
  op: "muon_step",
  slots: adamw.slots,
  shapes: (shape) => [shape, shape.length < 2 ? shape : []],
  check(settings) {
    requireFrom(settings, ["momentum"], 1);
    requireFrom(settings, ["eps", "weight_decay"]);
  },
  update(update, settings) {
    const { parameter, gradient, slots, lr } = update;
    const shape = parameter.shape as Shape;
    if (shape.length < 2)
      return adamw.update(update, { weight_decay: settings.weight_decay ?? 0.1 });
    const matrices = [parameter, ensureShape(gradient, { shape }), slots[0]].map((x) =>
      shape.length > 2 ? reshape(x, { shape: [shape[0], -1] }) : x,
    );
    const next = apply(findOp(this.op), [...matrices, lr], settings);
    return [...next.map((x) => reshapeLike(x, parameter)), slots[1]];
  },
};

export const rules = { sgd, adam: adam("adam_step"), adamw, rmsprop, lion, adafactor, muon };
