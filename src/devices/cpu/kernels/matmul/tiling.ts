/** Fits a matmul to the CPU: the width of its panels, and how it is cut into tiles. */

import type { FusedKernel } from "../../../../compiler/kernel.ts";
import { bytesOf, type DType } from "../../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../../core/shape.ts";
import type { Operand, PrimitiveNode } from "../../../../ir/primitives.ts";
import { mostWalkedAxes, type Product, productOf } from "../../../../ir/product.ts";
import { denseView, type View } from "../../../../ir/view.ts";
import type { CpuTarget } from "../../toolchain.ts";
import { lanesFor } from "../fused.ts";
import { roundUp, type Step, type StepContext, tiled } from "../step.ts";
import { matmulSource } from "./code.ts";
import { accessesOf, epilogueTemplate } from "./epilogue.ts";
import {
  blockDepthOf,
  leastSums,
  matmulLayout,
  type Shape,
  stripRows,
  tallestTile,
} from "./shape.ts";

/** About half of a small L2 cache. */
const packedBytes = 256 << 10;
const tilesPerThread = 2;
/** Tiles are cut further until a whole number of them is this near to a thread's share. */
const unevenness = 1.06;
/** A tile cannot be interrupted, and this takes about 25 ms. */
const mostMultipliesInTile = 2 ** 30;

/** A change of panel is another kernel to compile, so it must save this share of the work. */
const leastSaving = 0.08;

type Panel = Pick<Shape, "lanes" | "vectors" | "registerRows">;

/** In multiply-adds of a vector, for one level. A narrow last panel goes a vector at a time. */
function costOfRow(columns: number, { lanes, vectors, registerRows }: Panel): number {
  const [count, least] = [Math.ceil(columns / lanes), leastSums / registerRows];
  const whole = Math.max(vectors, least);
  return Math.floor(count / vectors) * whole + Math.min(whole, (count % vectors) * least);
}

/** Three quarters of the registers hold sums, in the block that wastes least on padding. */
function panelFor(dtype: DType, columns: number, target: CpuTarget) {
  const lanes = lanesFor([dtype], target);
  const mostSums = (3 * target.vectorRegisters) / 4;
  const [usual, ...others] = [mostSums / 6, 3, 2, 1].map((vectors) => {
    const registerRows = Math.min(6, mostSums / vectors);
    const panel = { dtype, lanes, vectors, registerRows };
    return { panel, cost: costOfRow(columns, panel) };
  });
  return others.reduce(
    (best, other) => (other.cost < (1 - leastSaving) * best.cost ? other : best),
    usual,
  ).panel;
}

function leftOf({ rows, depth }: Product): Shape["left"] {
  if (rows.shape.length > 1 || depth.shape.length > 1) return "windows";
  return depth.strides[0] === 1 ? "rows" : "strided";
}

function walkValues(name: string, { shape, strides }: View): Record<string, number> {
  return Object.fromEntries(
    allAxes(mostWalkedAxes).flatMap((axis) => [
      [`${name}Size${axis}`, shape.at(-1 - axis) ?? 1],
      [`${name}Stride${axis}`, strides.at(-1 - axis) ?? 0],
    ]),
  );
}

/** The size of each of `parts` equal parts, as a multiple of `unit`. */
const evenPart = (extent: number, parts: number, unit: number): number =>
  roundUp(extent / parts, unit);

export function matmulStep(
  node: PrimitiveNode,
  epilogue: FusedKernel | undefined,
  context: StepContext,
): Step {
  const [a, b] = node.operands;
  const product = productOf(node);
  const { batch, m, n, k } = product;
  const [bRow, bColumn] = b.view.strides.slice(-2);
  const shape: Shape = {
    ...panelFor(node.dtype, n, context.target),
    half: product.half,
    left: leftOf(product),
    inPanels: product.inPanels,
    transposed: bRow === 1 && bColumn !== 1,
  };
  const { registerRows } = shape;
  const width = shape.lanes * shape.vectors;

  const blockDepth = blockDepthOf(k);
  const widest = Math.max(width, packedBytes / bytesOf(node.dtype) / Math.max(blockDepth, 64));
  let tileRows = evenPart(m, Math.ceil(m / tallestTile), registerRows);
  let tileColumns = evenPart(n, Math.ceil(n / widest), width);
  // Several tiles a thread even out cores that run at different speeds. Shorter tiles pack B more
  // often and narrower ones fetch A more often, so halve whichever side adds less work.
  const [aCost, bCost] = [
    shape.left === "strided" ? 4 : 1,
    shape.inPanels ? 2 : bColumn === 1 ? 4 : 6,
  ];
  const tiles = () => elementCount(batch) * Math.ceil(m / tileRows) * Math.ceil(n / tileColumns);
  const { threads } = context;
  const work = elementCount(batch) * m * costOfRow(n, shape);
  const isUneven = () => {
    const tile = Math.min(m, tileRows) * costOfRow(Math.min(n, tileColumns), shape);
    const share = work / threads;
    return roundUp(share / unevenness, tile) > share * unevenness;
  };
  const areTooFew = () => threads > 1 && (tiles() < tilesPerThread * threads || isUneven());
  const areTooLong = () => tileRows * tileColumns * k > mostMultipliesInTile;
  while ((areTooFew() || areTooLong()) && (tileRows > stripRows || tileColumns > width)) {
    const shorten =
      tileColumns <= width || (tileRows > stripRows && bCost / tileRows < aCost / tileColumns);
    if (shorten) tileRows = evenPart(tileRows, 2, registerRows);
    else tileColumns = evenPart(tileColumns, 2, width);
  }

  const extras = accessesOf(epilogue);
  const alongExtras = (axis: number) => extras.map(({ view }) => view.strides.at(axis) as number);
  const cStrides = denseView([...batch, m, n]).strides;
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    strides: {
      aOffset: a.view.strides[axis],
      bOffset: b.view.strides[axis],
      cOffset: cStrides[axis],
    },
    extraStrides: alongExtras(axis),
  });
  const sizes: Record<string, number> = {
    m,
    n,
    k,
    tileRows,
    tileColumns,
    blockDepth,
    ...walkValues("row", product.rows),
    ...walkValues("depth", product.depth),
    bRow,
    bColumn,
  };
  for (const [at, stride] of alongExtras(-2).entries()) sizes[`extraRow${at}`] = stride;
  const place = (operand: Operand) => context.place(operand.node, operand.view.offset);
  const vectorSteps =
    (elementCount(batch) * roundUp(m, registerRows) * roundUp(n, width) * k) / shape.lanes;
  return {
    ...matmulLayout(extras.length).write({
      sizes,
      places: { a: place(a), b: place(b), c: context.place(node) },
      extraPlaces: extras.map(place),
      grid: [
        tiled({
          extent: n,
          size: tileColumns,
          strides: { firstColumn: 1, cOffset: 1 },
          extraStrides: alongExtras(-1),
        }),
        tiled({
          extent: m,
          size: tileRows,
          strides: { firstRow: 1, cOffset: n },
          extraStrides: alongExtras(-2),
        }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: matmulSource({ ...shape, epilogue: epilogue && epilogueTemplate(epilogue, node) }),
    nanoseconds: vectorSteps / 4 + 50,
  };
}
