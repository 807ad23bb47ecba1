/** The steps of a merge sort. They are chosen from the sizes at launch, so one plan serves any. */

import { bytesOf } from "../../../../core/dtype.ts";
import type { SortOptions } from "../../../../ir/ordering.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { type BufferRef, placesOf, roundUp, type Step, type StepContext, tiled } from "../step.ts";
import { blockLength, formatOf } from "./entries.ts";
import { longestRun, mergeLayout, mergeSource } from "./merge.ts";
import { losesTies, runsLayout, runsSource, type Stage, tallyNames } from "./runs.ts";

/** Selection is used when at most one element in this many is kept. */
const sparseness = 8;
const longestSelection = 1 << 18;
const tileElements = 8192;

export function sortSteps(node: PrimitiveNode, options: SortOptions, context: StepContext): Step[] {
  const { positions, descending, nanFirst } = options;
  const [{ node: operand, view }] = node.operands;
  const [rows, length] = view.shape;
  const kept = node.count / rows;
  const format = formatOf({ dtype: operand.dtype, positions, length }, context.target);
  const sorting = { dtype: operand.dtype, positions, format };
  const block = blockLength(format);

  const selects = positions && kept * sparseness <= length && kept <= longestRun / 2;
  const part = selects ? longestSelection : longestRun;
  const parts = Math.ceil(length / part);
  const run = selects ? roundUp(kept, block) : part;
  const rowEntries = selects ? parts * run : roundUp(length, block);
  const plane = rows * rowEntries;

  // The workspace holds two copies of the entries, and then the tallies.
  const copyBytes = plane * format.words * bytesOf(format.word);
  const [slot, start] = context.workspace;
  const copy = (index: number): BufferRef => [slot, start + index * copyBytes];
  const workspaceBytes = parts === 1 ? 0 : 2 * copyBytes + rows * parts * tallyNames.length * 8;

  const [given, result] = placesOf(node, context);
  const tileRows = Math.ceil(tileElements / roundUp(length, block));
  const direction = { descending: Number(descending), nanFirst: Number(nanFirst) };
  const sizes = { ...direction, rows, length, kept, tileRows, parts, part, run, rowEntries, plane };
  const passNs = (4 * plane * format.words ** 2) / format.lanes;
  const stage = (name: Stage, runs: BufferRef, nanoseconds: number): Step => ({
    ...runsLayout.write({
      sizes,
      places: { given, result, runs, tallies: copy(2) },
      grid: [
        tiled({ extent: parts, strides: { partIndex: 1 } }),
        tiled({ extent: rows, size: tileRows, strides: { firstRow: 1 } }),
      ],
    }),
    source: runsSource(name, sorting),
    nanoseconds,
    workspaceBytes,
  });

  const passes = 4 + Math.log2(Math.min(run, rowEntries) / block);
  const steps = [
    selects
      ? stage(
          "select",
          copy(0),
          0.3 * rows * length + passNs * passes * 2 * Math.log2(length / kept),
        )
      : stage("sort", copy(0), passNs * passes),
  ];
  if (parts === 1) return steps;
  let side = 0;
  for (let merged = run; merged < rowEntries; merged *= 2, side = 1 - side) {
    const launch = mergeLayout.write({
      sizes: { length: rowEntries, plane, run: merged, tile: run },
      places: { given: copy(side), result: copy(1 - side) },
      grid: [
        tiled({ extent: rowEntries, size: run, strides: { first: 1 } }),
        tiled({ extent: rows, strides: { rowAt: rowEntries } }),
      ],
    });
    steps.push({ ...launch, source: mergeSource(format), nanoseconds: passNs });
  }
  steps.push(stage("finish", copy(side), passNs));
  return losesTies(sorting) ? [...steps, stage("restore", copy(side), passNs)] : steps;
}
