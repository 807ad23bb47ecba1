/**
 * Cuppen's divide and conquer. The band is halved down to small leaves. Each merge then finds its
 * values as the roots of a secular equation, and its basis by a product with those of its halves.
 *
 * A node of a bidiagonal matrix has one column more than it has rows, and the row after it is what
 * couples it to the next (Gu and Eisenstat). The whole matrix gets a column of zeros to match. Each
 * basis is then square on the node's columns, and ends with the null vector, or that row's own.
 */

import type { Expr } from "../../../../../../compiler/loop/builder.ts";
import { copy, zeros } from "../../blas/copy.ts";
import { setProduct } from "../../blas/product.ts";
import type { Block } from "../../steps/block.ts";
import { type Job, Kernel } from "../../steps/kernel.ts";
import type { Schedule } from "../../steps/schedule.ts";
import type { Form } from "../sweeps.ts";
import { setUpEquation } from "./equation.ts";
import { bandParameters, solveLeaf } from "./leaf.ts";
import { fitWeight, writeMixingRow } from "./mixing.ts";
import { header, integerAt, lists, type Node, nodeAround, nodeParameters } from "./node.ts";
import { findRoot } from "./roots.ts";

/** `e` is as long as `d`, and ends with a zero. */
export type BandBlocks = Readonly<Record<"d" | "e" | "summary", Block>>;

const largestLeaf = 33;

function kernelsOf(form: Form) {
  const onEachSlot = (
    name: string,
    body: (node: Node, slot: Expr, job: Job<typeof nodeParameters>) => void,
  ) =>
    new Kernel(`${form} ${name}`, nodeParameters, (job, row) => {
      const [node, slot] = nodeAround(job, row);
      job.code.if(slot.lt(integerAt(node.header, header.equationSize)), () =>
        body(node, slot, job),
      );
    });
  const mixingParameters = { ...nodeParameters, mixing: "matrix", side: "integer" } as const;
  return {
    leaves: new Kernel(`${form} leaves`, bandParameters, (job, at) => solveLeaf(form, job, at)),
    equations: new Kernel(`${form} equations`, bandParameters, (job, at) =>
      setUpEquation(form, job, at),
    ),
    roots: onEachSlot("roots", (node, slot, { summary }) => findRoot(form, node, slot, summary)),
    weights: onEachSlot("weights", (node, slot) => fitWeight(form, node, slot)),
    mixingRows: new Kernel(`${form} mixing`, mixingParameters, (job, row) =>
      writeMixingRow(form, ...nodeAround(job, row), job.mixing, job.side.eq(0)),
    ),
  };
}

/** Only the blocks of a level's nodes are written, and only those of their halves are read. */
function mixHalves(schedule: Schedule, to: Block, mixing: Block, from: Block, nodes: number): void {
  const boundary = (half: number) => Math.floor((half * to.rows) / (2 * nodes));
  for (let half = 0; half < 2 * nodes; half++) {
    const [first, end] = [boundary(half), boundary(half + 1)];
    const partOf = (block: Block) =>
      block.rowRange(boundary(half & ~1), boundary((half | 1) + 1)).columnRange(first, end);
    setProduct(schedule, partOf(to), partOf(mixing), from.square(first, end));
  }
}

export function divideAndConquer(form: Form) {
  const { leaves, equations, roots, weights, mixingRows } = kernelsOf(form);
  return (schedule: Schedule, band: BandBlocks, results: readonly Block[]): void => {
    const size = band.d.columns + Number(form === "bidiagonal");
    const table = zeros(schedule, lists.length, size, 1);
    const square = () => schedule.temporary(size, size, 1);
    const [bases, mixing] = [results.map(square), square()];
    let spare = square();
    const at = (nodes: number) => ({
      ...band,
      table,
      nodes,
      left: bases[0],
      right: bases.at(-1) as Block,
    });

    const leafCount = 2 ** Math.ceil(Math.log2(size / largestLeaf));
    schedule.inParallel(leaves, at(leafCount), { rounds: leafCount, nanoseconds: 1000 * size });
    for (let nodes = leafCount / 2; nodes >= 1; nodes /= 2) {
      const eachRow = { rounds: size, nanoseconds: size * (50 + size / nodes) };
      schedule.inParallel(equations, at(nodes), { ...eachRow, rounds: nodes });
      schedule.inParallel(roots, at(nodes), eachRow);
      schedule.inParallel(weights, at(nodes), eachRow);
      for (const [side, basis] of bases.entries()) {
        schedule.inParallel(mixingRows, { ...at(nodes), mixing, side }, eachRow);
        mixHalves(schedule, spare, mixing, basis, nodes);
        [bases[side], spare] = [spare, basis];
      }
    }
    copy(schedule, band.d, [table.rowRange(lists.indexOf("values"))]);
    for (const [side, result] of results.entries()) copy(schedule, result, [bases[side]]);
  };
}
