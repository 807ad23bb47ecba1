/** A node of the tree, and the lists that its kernels leave for each other. */

import type { Expr, ExprLike, LoopBuilder } from "../../../../../../compiler/loop/builder.ts";
import { float, type Vector } from "../../code/vector.ts";
import type { Job } from "../../steps/kernel.ts";
import type { Form } from "../sweeps.ts";

export const lists = [
  // For each row of the bases: its value, and its entry of the vector that couples the two halves.
  ...["values", "coupling"],
  // The rows, by ascending value.
  "order",
  // For each slot: its row, its pole and its entry. Those of the secular equation come first.
  ...["rows", "poles", "weights"],
  // A root is an offset from the nearer pole, which keeps its distance from every pole accurate.
  ...["origins", "offsets", "fittedWeights", "newValues"],
  // Each rotation that moved a row's entry of the coupling to another.
  ...["kept", "emptied", "cosines", "sines"],
  "header",
] as const;

export const header = { equationSize: 0, rotations: 1, unit: 2 };

/** `table` has a row for each list. `nodes` is how many this level has. */
export const nodeParameters = { table: "matrix", nodes: "integer", summary: "vector" } as const;

/** The value of a bidiagonal node's last row, which holds its null vector. It sorts below any other. */
export const noValue = -1;

export interface Node extends Record<(typeof lists)[number], Vector> {
  readonly code: LoopBuilder;
  readonly first: Expr;
  readonly size: Expr;
}

type NodeJob = Job<typeof nodeParameters>;

export function nodeAt({ code, table, nodes }: NodeJob, index: Expr): Node {
  const [first, end] = [index, index.add(1)].map((at) => at.mul(table.columns).div(nodes));
  const size = end.sub(first);
  const spans = lists.map((name, row) => [name, table.row(row).span(first, size)]);
  return { code, first, size, ...Object.fromEntries(spans) };
}

/** The node that a row of the whole matrix is in, and the row's place in it. */
export function nodeAround(job: NodeJob, row: Expr): [Node, Expr] {
  const node = nodeAt(job, row.add(1).mul(job.nodes).sub(1).div(job.table.columns));
  return [node, row.sub(node.first)];
}

export const integerAt = (list: Vector, at: ExprLike): Expr => list.get(at).re.to("int64");

export const setInteger = (list: Vector, at: ExprLike, value: Expr): void =>
  list.set(at, value.to("float64"));

/** Where an element would stand after a stable sort. */
export function rankOf(list: Vector, index: Expr): Expr {
  const value = list.get(index).re;
  const countIn = (part: Vector, goesBefore: (other: Expr) => Expr) =>
    part.sums(1, (at, lanes) => [
      goesBefore(part.get(at, lanes).re).select(float(list.code, 1), 0),
    ])[0];
  const earlier = countIn(list.first(index), (other) => other.le(value));
  return earlier.add(countIn(list.from(index), (other) => other.lt(value))).to("int64");
}

/** A bidiagonal matrix's secular equation is in the squares of its values. */
export const gapBetween = (form: Form, a: Expr, b: Expr): Expr =>
  form === "tridiagonal" ? a.sub(b) : a.sub(b).mul(a.add(b));
