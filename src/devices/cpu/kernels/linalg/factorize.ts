/** The step that runs a factorisation. A tile is one matrix of the batch. */

import { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { type Factorization, type Region, regionsOf } from "../../../../ir/factorization.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { Layout, type Step, type StepContext, tiled } from "../step.ts";
import { eig } from "./eig.ts";
import { eigh } from "./eigh.ts";
import { qr } from "./householder.ts";
import { svd } from "./svd.ts";
import { cholesky, eliminate } from "./triangular.ts";
import { type Job, Vector } from "./vector.ts";

/** `cost` is roughly the nanoseconds for each unit of size cubed. */
const methods: Record<Factorization["method"], { write(job: Job): void; cost: number }> = {
  eliminate: { write: eliminate, cost: 0.3 },
  cholesky: { write: cholesky, cost: 0.1 },
  qr: { write: qr, cost: 0.5 },
  eigh: { write: eigh, cost: 1 },
  svd: { write: svd, cost: 2 },
  eig: { write: eig, cost: 20 },
};

export function factorizeStep(node: PrimitiveNode, job: Factorization, context: StepContext): Step {
  const { method, rows, columns, vectors } = job;
  const { operands } = node;
  const { words, ...offsets } = regionsOf(job);
  const regions = Object.keys(offsets) as Region[];
  const planes = operands.length;
  const layout = new Layout(["rows", "columns", "vectors", "words", ...regions], 1 + planes, 2);
  const lanes = context.target.vectorBytes / 8;

  function write(code: LoopBuilder): void {
    const sizes = layout.values(code);
    const [result, ...inputs] = layout.pointers(code, new Array(1 + planes).fill("float64"));
    const count = sizes.rows.mul(sizes.columns);
    layout.forEachTile(code, ([from, to]) => {
      const sources = inputs.map((input) => input.plus(from));
      const targets = inputs.map((_, plane) => result.plus(to.add(sizes.words.mul(plane))));
      const everything = new Vector(code, targets, sizes.words, lanes);
      const parts = Object.fromEntries(regions.map((name) => [name, everything.from(sizes[name])]));
      const work = parts.work.first(count);
      everything.from(count).fill(0);
      work.copy(new Vector(code, sources, count, lanes));
      methods[method].write({
        ...sizes,
        ...(parts as Record<Region, Vector>),
        work,
        everything,
        code,
      });
    });
  }

  const batch = node.count / (planes * words);
  const places = operands.map(({ node, view }) => context.place(node, view.offset));
  const updates = (rows + vectors) * (columns + 32) * Math.min(rows, columns);
  return {
    ...layout.write(
      { rows, columns, vectors, words, ...offsets },
      [context.place(node), ...places],
      [tiled(batch, 1, [rows * columns, planes * words])],
    ),
    source: { key: `${method} ${planes}`, build: () => LoopBuilder.build(write) },
    nanoseconds: batch * (50 + words + updates * methods[method].cost * planes ** 2),
  };
}
