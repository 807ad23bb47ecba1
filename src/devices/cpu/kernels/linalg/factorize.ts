/** The steps that run a factorisation. A tile is one matrix of the batch, or a part of its work. */

import { LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import { type Factorization, type Region, regionsOf } from "../../../../ir/factorization.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { Layout, type Step, type StepContext, tiled } from "../step.ts";
import { eig } from "./eig.ts";
import { eigh } from "./eigh.ts";
import { qr } from "./householder.ts";
import { type Job, once, type Stage } from "./stage.ts";
import { svd } from "./svd.ts";
import { cholesky, eliminate } from "./triangular.ts";
import { Vector } from "./vector.ts";

/** `cost` is roughly the nanoseconds for each unit of size cubed. */
const methods: Record<Factorization["method"], { stages: Stage[]; cost: number }> = {
  eliminate: { stages: eliminate, cost: 0.3 },
  cholesky: { stages: cholesky, cost: 0.1 },
  qr: { stages: qr, cost: 0.5 },
  eigh: { stages: eigh, cost: 1 },
  svd: { stages: svd, cost: 2 },
  eig: { stages: eig, cost: 20 },
};

/** A matrix that takes longer is done in parts. */
const partNanoseconds = 2e6;

/** Each part of each stage is a step of the plan, which takes time to prepare. */
const mostParts = 1024;

/** In place of a stage's number. */
const allStages = -1;

const load = once(({ work, everything, input }) => {
  everything.from(work.length).fill(0);
  work.copy(input);
});

type Sizes = "rows" | "columns" | "vectors" | "words" | "stage" | "firstPart" | "parts";

type Plane = "real" | "imaginary";

const planeNames: readonly Plane[] = ["real", "imaginary"];

/**
 *     for (each matrix)
 *       for (each stage, or only the chosen one)
 *         for (round in this part of the stage's rounds) run(round);
 */
function write(
  code: LoopBuilder,
  layout: Layout<Sizes | Region, "result" | Plane, "from" | "to" | "laterPart">,
  stages: readonly Stage[],
  { regions, planes, lanes }: { regions: readonly Region[]; planes: number; lanes: number },
): void {
  const sizes = layout.sizes(code);
  const pointers = layout.pointers(code, {
    result: "float64",
    real: "float64",
    imaginary: "float64",
  });
  const [{ result }, operands] = [
    pointers,
    planeNames.slice(0, planes).map((name) => pointers[name]),
  ];
  const count = sizes.rows.mul(sizes.columns);
  layout.forEachTile(code, ({ from, to, laterPart }) => {
    const sources = operands.map((operand) => operand.plus(from));
    const targets = operands.map((_, plane) => result.plus(to.add(sizes.words.mul(plane))));
    const everything = new Vector(code, targets, sizes.words, lanes);
    const vectors = Object.fromEntries(regions.map((name) => [name, everything.from(sizes[name])]));
    const job: Job = {
      ...sizes,
      ...(vectors as Record<Region, Vector>),
      code,
      everything,
      work: vectors.work.first(count),
      input: new Vector(code, sources, count, lanes),
    };
    const part = sizes.firstPart.add(laterPart);
    for (const [number, { rounds, run }] of stages.entries()) {
      const total = code.index(rounds(job));
      const isChosen = sizes.stage.eq(number);
      const [first, end] = [code.mutable(code.index(0)), code.mutable(total)];
      code.if(sizes.stage.ne(allStages), () => {
        first.set(total.mul(part).div(sizes.parts));
        end.set(isChosen.select(total.mul(part.add(1)).div(sizes.parts), 0));
      });
      code.for(first, end, 1, (round) => run(job, round));
    }
  });
}

export function factorizeSteps(
  node: PrimitiveNode,
  job: Factorization,
  context: StepContext,
): Step[] {
  const { method, rows, columns, vectors } = job;
  const { words, ...offsets } = regionsOf(job);
  const regions = Object.keys(offsets) as Region[];
  const planes = node.operands.length;
  const stages = [load, ...methods[method].stages];
  const layout = new Layout({
    sizes: ["rows", "columns", "vectors", "words", "stage", "firstPart", "parts", ...regions],
    buffers: ["result", ...planeNames.slice(0, planes)],
    cursors: ["from", "to", "laterPart"],
  });
  const lanes = context.target.vectorBytes / 8;
  const source = {
    key: `${method} ${planes}`,
    build: () =>
      LoopBuilder.build((code) => write(code, layout, stages, { regions, planes, lanes })),
  };

  const batch = node.count / (planes * words);
  const [real, imaginary] = node.operands.map(({ node, view }) => context.place(node, view.offset));
  const updates = (rows + vectors) * (columns + 32) * Math.min(rows, columns);
  const nanoseconds = 50 + words + updates * methods[method].cost * planes ** 2;
  const parts = Math.min(Math.ceil(nanoseconds / partNanoseconds), mostParts);
  const step = (stage: number, firstPart: number, count: number): Step => ({
    ...layout.write({
      sizes: { rows, columns, vectors, words, stage, firstPart, parts, ...offsets },
      places: { result: context.place(node), real, imaginary },
      grid: [
        tiled({ extent: count, strides: { laterPart: 1 } }),
        tiled({ extent: batch, strides: { from: rows * columns, to: planes * words } }),
      ],
    }),
    source,
    nanoseconds: (batch * nanoseconds * count) / parts / (parts > 1 ? stages.length : 1),
  });
  if (parts === 1) return [step(allStages, 0, 1)];
  return stages.flatMap(({ independent }, stage) =>
    independent ? [step(stage, 0, parts)] : allAxes(parts).map((part) => step(stage, part, 1)),
  );
}
