/** Fits a fused kernel to the CPU: which loops are rows and columns, and how they are tiled. */

import type { FusedKernel, Term } from "../../../compiler/kernel.ts";
import { bytesOf, type DType } from "../../../core/dtype.ts";
import { allAxes, elementCount, padShape } from "../../../core/shape.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";
import {
  costOf,
  type FusedCursor,
  fusedLayout,
  fusedProgram,
  type Pattern,
  type Template,
  vectorDTypes,
} from "./fused-code.ts";
import { mostTransposedLoads, transposedTileShape, transpositionOf } from "./fused-transpose.ts";
import { accumulatorLanes } from "./row-accumulator.ts";
import { type GridAxis, type Step, type StepContext, tiled } from "./step.ts";

const tileElements = 8192;
/** A strided access touches a cache line per column, and finds them again on the next rows. */
const stridedColumns = 64;
/** Fewer elements do not pay for setting up a tile. */
const shortestRun = 256;
const widestFixedWidth = 16;
const narrowestVector = 4;

export function lanesFor(dtypes: readonly DType[], { vectorBytes }: CpuTarget): number {
  return Math.min(accumulatorLanes, vectorBytes / Math.max(4, ...dtypes.map(bytesOf)));
}

function patternOf(strides: readonly number[]): Pattern {
  const stride = strides[strides.length - 1];
  if (stride !== 0) return stride === 1 ? "unit" : "strided";
  return strides.some((other) => other !== 0) ? "row" : "uniform";
}

function genericTemplate(
  terms: readonly Term[],
  reduction: Template["reduction"],
  target: CpuTarget,
): Template {
  return {
    terms,
    patterns: terms.map(() => "strided"),
    storedTerms: [terms.length - 1],
    reduction,
    lanes: lanesFor(
      terms.map(({ dtype }) => dtype),
      target,
    ),
    width: null,
    compact: true,
  };
}

/** A generic kernel loads each operand apart, even if two of them are the same. */
function withSeparateLoads(kernel: FusedKernel): FusedKernel {
  const last = kernel.terms[kernel.terms.length - 1] as Exclude<Term, { kind: "load" }>;
  const loads = last.operands.map((operand) => kernel.loads[operand]);
  const terms: Term[] = [
    ...loads.map(({ node }, load): Term => ({ kind: "load", load, dtype: node.dtype })),
    { ...last, operands: allAxes(loads.length) } as Term,
  ];
  return { ...kernel, terms, loads, stores: [{ ...kernel.stores[0], term: loads.length }] };
}

function sourceOf(template: Template, target: CpuTarget): KernelSource {
  return { key: JSON.stringify(template), build: () => fusedProgram(template, target) };
}

/** A row of a fixed width is better served by a vector that it fills, or by none, than by a mask. */
function lanesAlong(width: number | null, way: Template["reduction"], widest: number): number {
  if (width === null) return widest;
  if (width >= narrowestVector && Number.isInteger(Math.log2(width)))
    return Math.min(width, widest);
  return width < narrowestVector && way !== "alongRows" ? 1 : widest;
}

/** Whether a load is dense down this loop, and scattered along the columns. */
const isTransposed = (strides: readonly number[], loop: number): boolean =>
  strides[loop] === 1 && strides[strides.length - 1] > 1;

function fusedTemplate(
  kernel: FusedKernel,
  reduction: Template["reduction"],
  row: number,
  target: CpuTarget,
): Template {
  const { terms, loads, stores, extents } = kernel;
  const columns = extents[extents.length - 1];
  const width = extents.length > 1 && columns <= widestFixedWidth ? columns : null;
  const accesses = [...loads, ...stores];
  const patterns = accesses.map(({ view }) => patternOf(view.strides));
  const spread = stores.filter(({ view }) => view.strides.at(-1) !== 0 && reduction === null);
  const dtypes = [...vectorDTypes({ terms, patterns }), ...spread.map(({ node }) => node.dtype)];
  const lanes = lanesAlong(width, reduction, lanesFor(dtypes, target));
  const transposed = loads
    .filter(({ node, view }) => node.dtype !== "bool" && isTransposed(view.strides, row))
    .slice(0, reduction === null && lanes > 1 ? mostTransposedLoads : 0);
  const columnStrides = transposed.map(({ view }) => view.strides[extents.length - 1]);
  return {
    terms,
    patterns: accesses.map((access, at) =>
      transposed.includes(access) ? "transposed" : patterns[at],
    ),
    storedTerms: stores.map(({ term }) => term),
    reduction,
    lanes,
    width,
    compact: false,
    transposition:
      transposed.length > 0 ? transpositionOf(extents[row], columnStrides, lanes) : undefined,
  };
}

function tileShape(
  kernel: FusedKernel,
  { reduction: way, patterns }: Template,
  rows: number,
  threads: number,
): [rows: number, columns: number] {
  const { extents, reduction, loads, stores } = kernel;
  const columns = extents[extents.length - 1];
  if (reduction && way === "acrossRows") {
    const share = Math.ceil(elementCount(extents) / reduction.block / (2 * threads) / 64) * 64;
    return [reduction.block, Math.min(share, 1024)];
  }
  if (patterns.includes("transposed")) return transposedTileShape(rows, columns);
  const strided = [...loads, ...stores].some(({ view }) => patternOf(view.strides) === "strided");
  const widest =
    reduction?.block ?? (strided && extents.length > 1 ? stridedColumns : tileElements);
  const tileColumns = Math.min(columns, widest);
  return [Math.ceil(tileElements / tileColumns), tileColumns];
}

/** The next loop out, unless another is transposed, or gives much longer runs between tile set-ups. */
function rowLoop(extents: readonly number[], loads: FusedKernel["loads"]): number {
  const next = extents.length - 2;
  const dense = allAxes(next).findLast((loop) =>
    loads.some(({ view }) => isTransposed(view.strides, loop)),
  );
  if (dense !== undefined && extents[dense] * extents[next + 1] >= shortestRun) return dense;
  if (elementCount(extents.slice(-3)) >= shortestRun) return next;
  const outer = extents.slice(0, -1);
  return outer.lastIndexOf(Math.max(...outer));
}

function nanosecondsPerElement({ terms, stores }: FusedKernel): number {
  const weight = (term: Term) => (term.kind === "map" ? costOf(term) : 2);
  return 0.05 * terms.reduce((sum, term) => sum + weight(term), 2 * stores.length);
}

export function fusedStep(given: FusedKernel, context: StepContext): Step {
  const { target, generic, threads } = context;
  const kernel = generic ? withSeparateLoads(given) : given;
  const { terms, loads, stores, reduction } = kernel;
  const extents = padShape(kernel.extents, Math.max(2, kernel.extents.length));
  const added = extents.length - kernel.extents.length;
  const reduced = reduction ? reduction.loop + added : null;
  const column = extents.length - 1;
  const way = reduced === null ? null : reduced === column ? "alongRows" : "acrossRows";
  const row = way === "acrossRows" ? (reduced as number) : rowLoop(extents, way ? [] : loads);
  const template = generic
    ? genericTemplate(terms, way, target)
    : fusedTemplate(kernel, way, row - added, target);
  const [tileRows, tileColumns] = tileShape(kernel, template, extents[row], threads);

  const plane = row - 1;
  const planeElements = Math.min(tileRows, extents[row]) * tileColumns;
  const tilePlanes = Math.max(1, Math.floor(tileElements / planeElements));

  const accesses = [...loads, ...stores];
  const stridesAlong = (loop: number) =>
    accesses.map(({ view }) => view.strides[loop - added] ?? 0);
  const holdsBlocks = (access: number) =>
    access >= loads.length && terms[stores[access - loads.length].term].kind === "reduce";
  const axis = (loop: number): GridAxis<FusedCursor> => {
    const size =
      loop === row ? tileRows : loop === column ? tileColumns : loop === plane ? tilePlanes : 1;
    const strides = stridesAlong(loop);
    const along = tiled<FusedCursor>({
      extent: extents[loop],
      size,
      strides: {
        firstPlane: Number(loop === plane),
        firstRow: Number(loop === row),
        firstColumn: Number(loop === column),
      },
      extraStrides: strides,
    });
    // A whole block of a reduction has one result.
    const extraMoves = along.extraMoves.map((move, access) =>
      loop === reduced && holdsBlocks(access) ? strides[access] : move,
    );
    return { ...along, extraMoves };
  };

  const sizes: Record<string, number> = {
    planes: extents[plane] ?? 1,
    tilePlanes,
    rows: extents[row],
    tileRows,
    columns: extents[column],
    tileColumns,
  };
  for (const [name, loop] of Object.entries({ plane, row, column })) {
    for (const [access, stride] of stridesAlong(loop).entries())
      sizes[`${name}Stride${access}`] = stride;
  }
  return {
    ...fusedLayout(accesses.length).write({
      sizes,
      places: {},
      extraPlaces: accesses.map(({ node, view }) => context.place(node, view.offset)),
      grid: allAxes(extents.length).reverse().map(axis),
    }),
    source: sourceOf(template, target),
    nanoseconds: elementCount(extents) * (nanosecondsPerElement(kernel) + 5 / extents[column]) + 20,
  };
}
