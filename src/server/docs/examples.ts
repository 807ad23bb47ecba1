/** Finds a request that an op accepts, by trying small inputs against its own rules. */

import { StatusError } from "../../core/status.ts";
import type { AttrType } from "../../ops/attrs.ts";
import type { InputRecord, OpRecord } from "../../ops/registry.ts";
import { inferOutputs } from "../routes/ops.ts";

export interface Example {
  readonly inputs: Record<string, unknown>;
  readonly attrs: Record<string, unknown>;
}

const mostTries = 1500;

// The matrix is positive definite, and every float lies in the domain of most functions.
const vector = [0.25, 0.5];
const matrix = [
  [0.75, 0.25],
  [0.25, 0.5],
];
const anyInput = [
  matrix,
  vector,
  [1, 0],
  [true, false],
  0.5,
  1,
  [0.25, 0.5, 0.75],
  [matrix],
  [[matrix]],
  [[[matrix]]],
  [matrix, matrix].map((rows) => [rows, rows]),
  [
    [1, 0],
    [0, 1],
  ],
];

/** For what an op's rules accept but a reader would not expect, or a search would not find. */
const byName: Readonly<Record<string, readonly unknown[]>> = {
  state: [{ dtype: "uint64", shape: [2], data: [42, 0] }],
  step: [1],
  lr: [0.1],
  rate: [0.5],
  max_norm: [0.5],
  low: [0],
  high: [10],
  mean: [0],
  stddev: [1],
  start: [0],
  stop: [1],
  fill_value: [1.5],
  equation: ["ij,jk->ik"],
  key: ["?, 1:", matrix, [matrix]],
  message: ["must be positive"],
  condition: [[true, true]],
  num: [5],
  size: [1],
  boxes: [[[[0.5, 0.5, 1.5, 1.5]]]],
  scores: [matrix, [[[0.75]]]],
  // A row for each gate of a GRU, and of an LSTM.
  weight_ih: [3, 4].map((gates) => Array(gates).fill(vector)),
  weight_hh: [3, 4].map((gates) => Array(gates).fill([0.5])),
  w: [Array.from({ length: 32 }, (_, row) => [row / 4])],
};

function attrValues({ kind, choices }: AttrType): readonly unknown[] {
  const byKind: Partial<Record<AttrType["kind"], unknown[]>> = {
    int: [2, 1, 0],
    float: [2],
    number: [4],
    bool: [true],
    dtype: ["float32"],
    shape: [[2, 2], [2]],
    list: [[1], [1, 0], [0], [4], [2, 2]],
    padding: ["SAME"],
    tensor: [vector],
  };
  return choices ?? byKind[kind] ?? [];
}

function inputValues({ name, variadic }: InputRecord): readonly unknown[] {
  const values = byName[name] ?? anyInput;
  return variadic ? values.flatMap((value) => [[value, value], [value]]) : values;
}

/** Every choice of one value from each list whose positions add up to `total`. */
function* choices(lists: readonly (readonly unknown[])[], total: number): Generator<unknown[]> {
  if (lists.length === 0) return total === 0 ? yield [] : undefined;
  for (const [at, value] of lists[0].slice(0, total + 1).entries()) {
    for (const rest of choices(lists.slice(1), total - at)) yield [value, ...rest];
  }
}

function accepts(op: OpRecord, example: Example): boolean {
  try {
    inferOutputs(op, example);
    return true;
  } catch (error) {
    if (error instanceof StatusError) return false;
    throw error;
  }
}

/** Earlier values are tried first. An op that takes a function has no example. */
export function exampleOf(op: OpRecord): Example | undefined {
  const inputs = op.inputs.filter((input) => input.default === undefined && !input.optional);
  // `split` needs one of two attrs that are each optional.
  const attrs = Object.entries(op.attrs).filter(
    ([name, attr]) => !("default" in attr) || name === "sections",
  );
  const lists = [
    ...inputs.map(inputValues),
    ...attrs.map(([name, { type }]) => [...(byName[name] ?? []), ...attrValues(type)]),
  ];
  const deepest = lists.reduce((sum, { length }) => sum + length - 1, 0);
  let tries = 0;
  for (let total = 0; total <= deepest; total++) {
    for (const values of choices(lists, total)) {
      const example = {
        inputs: Object.fromEntries(inputs.map(({ name }, at) => [name, values[at]])),
        attrs: Object.fromEntries(attrs.map(([name], at) => [name, values[inputs.length + at]])),
      };
      if (accepts(op, example)) return example;
      if (++tries === mostTries) return undefined;
    }
  }
  return undefined;
}
