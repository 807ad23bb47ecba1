/** The functions that the Python and TypeScript clients offer: one for each op, and friendlier forms of some. */

import type { AttrType } from "../src/ops/attrs.ts";
import type { AttrDescription, OpDescription } from "../src/ops/describe.ts";
import { type Rule, rules } from "../src/optim/rules.ts";

/** An attr that `src/server/wire/shorthands.ts` expands has a type for each language. */
export interface OfferedAttr extends Omit<AttrDescription, "type"> {
  readonly type: AttrType | { readonly python: string; readonly typescript: string };
}

export interface Offered extends Omit<OpDescription, "namespace" | "attrs"> {
  readonly namespace: OpDescription["namespace"] | "random";
  /** The op that it runs. */
  readonly op: string;
  readonly attrs: readonly OfferedAttr[];
  /** Inputs that a call may leave out, which TypeScript takes among its options. */
  readonly defaults?: Readonly<Record<string, number | boolean>>;
  /** It takes its tensors as separate arguments, and gives one for each. */
  readonly spreads?: true;
}

/** An SDK reaches these through its traced functions and `asarray`. */
export const needsSdkSupport = ({ attrs }: OpDescription): boolean =>
  attrs.some(({ type }) => ["function", "tensor"].includes((type.item ?? type).kind));

const padWidth: OfferedAttr = {
  name: "pad_width",
  doc: "One width, one `(before, after)` pair, or a pair for each axis.",
  type: {
    python: "int | Tensor | Sequence[int | Tensor | Sequence[int | Tensor]]",
    typescript: "Size | readonly (readonly [Size, Size])[]",
  },
};

const pairedAxes: OfferedAttr = {
  name: "axes",
  doc: "The axes of `x1` and their partners in `x2`. A count pairs the last with the first.",
  type: {
    python: "int | Sequence[int | Sequence[int]]",
    typescript: "number | readonly [readonly number[], readonly number[]]",
  },
  default: 2,
};

const normOrder: OfferedAttr = {
  name: "ord",
  doc: "Which norm. The negatives give the least.",
  type: {
    python: 'float | Literal["fro", "nuc"] | None',
    typescript: 'number | "fro" | "nuc" | "1" | "2" | "-1" | "-2" | "inf" | "-inf"',
  },
  default: "fro",
};

const betas: OfferedAttr = {
  name: "betas",
  doc: "How much of the first and of the second moment is kept.",
  type: { python: "tuple[float, float]", typescript: "readonly [number, number]" },
};

/** With no state among its inputs, a random op draws from the session's stream. */
function draw(op: Offered, defaults?: Offered["defaults"]): Offered {
  const inputs = op.inputs.slice(1);
  const attrs = op.attrs.map((x) => (defaults && x.name === "shape" ? { ...x, default: [] } : x));
  const shape = attrs.filter(({ name }) => name === "shape");
  const positional = [...shape, ...inputs].map(({ name }) => name);
  const name = op.name.replace("random_", "");
  return { ...op, name, namespace: "random", inputs, attrs, positional, outputs: [name], defaults };
}

/** A form with the namespace and name of its op takes the op's place. */
const forms: Readonly<Record<string, (op: Offered) => Offered>> = {
  pow: (op) => ({ ...op, namespace: "" }),
  broadcast_arrays: (op) => ({ ...op, namespace: "", spreads: true }),
  meshgrid: (op) => ({ ...op, namespace: "", spreads: true }),
  tensordot: (op) => ({ ...op, namespace: "", attrs: [pairedAxes], positional: ["x1", "x2"] }),
  pad: (op) => ({
    ...op,
    namespace: "",
    doc: `${op.doc} Mode \`constant\` fills with the scalar \`constant_values\`, by default zero.`,
    attrs: [padWidth, ...op.attrs.filter(({ name }) => name === "mode")],
    positional: ["x", "pad_width", "mode"],
    defaults: { constant_values: false },
  }),
  matrix_norm: (op) => ({ ...op, attrs: op.attrs.map((x) => (x.name === "ord" ? normOrder : x)) }),
  random_uniform: (op) => draw(op, { low: 0, high: 1 }),
  random_normal: (op) => draw(op, { mean: 0, stddev: 1 }),
  random_integers: (op) => draw(op),
  random_categorical: (op) => draw(op),
};

export function offeredFunctions(ops: readonly OpDescription[]): Offered[] {
  const plain = ops.filter((op) => !needsSdkSupport(op)).map((op) => ({ ...op, op: op.name }));
  const all = plain.flatMap((op) => (forms[op.name] ? [op, forms[op.name](op)] : [op]));
  return [...new Map(all.map((each) => [`${each.namespace}.${each.name}`, each])).values()];
}

export interface OfferedOptimizer {
  readonly name: string;
  readonly rule: string;
  readonly doc: string;
  /** Absent if the learning rate must be given. */
  readonly lr?: number;
  readonly settings: readonly OfferedAttr[];
  /** What it keeps for each parameter; for some, only if a setting is not zero. */
  readonly slots: readonly { readonly name: string; readonly needs?: string }[];
}

const optimizers: Record<
  keyof typeof rules,
  Omit<OfferedOptimizer, "rule" | "settings" | "slots">
> = {
  sgd: { name: "SGD", doc: "Gradient descent, with momentum if asked for." },
  adam: { name: "Adam", doc: "Adam. See `AdamW` for decoupled weight decay.", lr: 1e-3 },
  adamw: { name: "AdamW", doc: "Adam with decoupled weight decay.", lr: 1e-3 },
  rmsprop: { name: "RMSprop", doc: "Divides gradients by their running size.", lr: 1e-2 },
  lion: { name: "Lion", doc: "Steps by the sign of the momentum.", lr: 1e-4 },
  adafactor: {
    name: "Adafactor",
    doc: "Keeps moments only for the rows and columns of a matrix.",
    lr: 1e-2,
  },
  muon: {
    name: "Muon",
    doc: "Orthogonalised momentum for matrices `[out, in]` and filters, and AdamW for vectors.",
    lr: 1e-3,
  },
};

function slotsOf(rule: Rule, attrs: readonly AttrDescription[]): OfferedOptimizer["slots"] {
  const always = rule.slots({});
  const others = attrs.flatMap(({ name: needs }) =>
    rule.slots({ [needs]: 1 }).flatMap((name) => (always.includes(name) ? [] : [{ name, needs }])),
  );
  return [...always.map((name) => ({ name })), ...others];
}

/** An optimiser's settings are the attrs of its op, with the two betas as a pair. */
export function offeredOptimizers(ops: readonly OpDescription[]): OfferedOptimizer[] {
  return Object.entries(optimizers).map(([rule, facts]) => {
    const record = rules[rule as keyof typeof rules];
    const { attrs = [] } = ops.find(({ name }) => name === record.op) ?? {};
    const pair = attrs.filter(({ name }) => /^beta\d$/.test(name));
    const paired = pair.length > 0 ? [{ ...betas, default: pair.map((x) => x.default) }] : [];
    const settings = [...paired, ...attrs.filter((x) => !pair.includes(x))];
    return { ...facts, rule, settings, slots: slotsOf(record, attrs) };
  });
}
