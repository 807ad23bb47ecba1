/** Cuts attention and its gradient into tiles. `claims.ts` says what the routines are given. */

import { allAxes, elementCount } from "../../../../core/shape.ts";
import { keysPerCounter } from "../../../../ir/attention-dropout.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { denseView } from "../../../../ir/view.ts";
import { lanesFor } from "../fused.ts";
import { type BufferRef, placesOf, roundUp, type Step, type StepContext, tiled } from "../step.ts";
import { backwardSource } from "./backward/tiles.ts";
import { backwardLayout } from "./backward/work.ts";
import { entryLength, mergeLayout, mergeSource } from "./merge.ts";
import { type PanelShape, panelVectors } from "./panels.ts";
import {
  type AttentionOptions,
  type GradientOptions,
  mostTileRows,
  type Shape,
  type SharedCursor,
} from "./shape.ts";
import { partKeys, sumsAtOnce, thinLayout, thinSource } from "./thin.ts";
import { wideLayout, wideSource } from "./wide.ts";

/** Up to here, a panel of the wide kernel would be half empty. */
const mostThinQueries = 8;
const tilesPerThread = 4;
/** A tile cannot be interrupted, and this takes about 25 ms. */
const mostMultipliesInTile = 2 ** 30;
/** The gradient's tiles decide the order of its sums, so they must not follow from the threads. */
const [enoughTiles, leastPart, widestPanel] = [32, 256, 32];

/** What all the kernels make of their operands. */
function launchOf(
  node: PrimitiveNode,
  { causal, threshold, half }: AttentionOptions,
  context: StepContext,
) {
  const [query, key, value, mask] = node.operands.map(({ view }) => view);
  const batch = query.shape.slice(0, -2);
  const [queries, depth] = query.shape.slice(-2);
  const [keys, valueDepth] = value.shape.slice(-2);
  const [queryRow, queryColumn] = query.strides.slice(-2);
  const [keyRow, keyColumn] = key.strides.slice(-2);
  const [valueRow, valueColumn] = value.strides.slice(-2);
  const [maskRow, maskColumn] = mask.strides.slice(-2);
  const headAxis = batch.length - 1;
  const sizes = {
    ...{ heads: batch[headAxis] ?? 1, queries, keys, depth, valueDepth, threshold },
    ...{ queryRow, queryColumn, keyRow, keyColumn, valueRow, valueColumn, maskRow, maskColumn },
    allRows: elementCount(batch) * queries,
    diagonal: causal ? keys - queries : keys,
    queryHead: query.strides[headAxis] ?? 0,
    maskHead: mask.strides[headAxis] ?? 0,
  };
  const [q, k, v, m, scale, seed, ...otherPlaces] = placesOf(node, context);
  const rowStrides = denseView([...batch, queries]).strides;
  const lanes = lanesFor([node.dtype], context.target);
  const shape: Shape = { lanes, mask: node.operands[3].node.dtype as Shape["mask"], half };
  return {
    context,
    batch,
    stored: [key, value],
    sizes,
    shape,
    places: { query: q, key: k, value: v, mask: m, scale, seed },
    otherPlaces,
    /** For one product of queries and keys, and one of weights and values. */
    nanoseconds:
      (sizes.allRows * keys * (depth + valueDepth + 32)) / lanes / 4 + 50 * sizes.allRows,
    /** The axes of the grid that the batch has, where a tile takes `tileHeads` of the last. */
    batchGrid: <Own extends string>(
      tileHeads: number,
      own?: (axis: number) => Record<Own, number>,
    ) =>
      allAxes(batch.length)
        .reverse()
        .map((axis) =>
          tiled<string>({
            extent: batch[axis],
            size: axis === headAxis ? tileHeads : 1,
            strides: {
              firstHead: Number(axis === headAxis),
              queryAt: query.strides[axis],
              keyAt: key.strides[axis],
              valueAt: value.strides[axis],
              maskAt: mask.strides[axis],
              rowAt: rowStrides[axis],
              ...own?.(axis),
            } satisfies Record<SharedCursor, number>,
          }),
        ),
  };
}

type Launch = ReturnType<typeof launchOf>;

/** The two kernels sum in different orders, so this must follow from the sizes alone. */
const isThin = ({ sizes }: Launch): boolean =>
  sizes.queries <= mostThinQueries && sizes.threshold === 0;

const panelShape = ({ shape, sizes, context }: Launch): PanelShape => ({
  ...shape,
  registerRows: context.target.vectorRegisters > 16 ? 8 : 6,
  drops: sizes.threshold > 0,
});

function wideStep(launch: Launch, result: BufferRef): Step {
  const { batch, sizes, shape, places, nanoseconds, batchGrid, context } = launch;
  const { queries, keys, depth, valueDepth } = sizes;
  const { threads } = context;
  let tileRows = mostTileRows;
  const areTooFew = () =>
    threads > 1 && elementCount(batch) * Math.ceil(queries / tileRows) < tilesPerThread * threads;
  const areTooLong = () => tileRows * keys * (depth + valueDepth) > mostMultipliesInTile;
  while ((areTooFew() || areTooLong()) && tileRows > shape.lanes * panelVectors) tileRows /= 2;
  return {
    ...wideLayout.write({
      sizes: { ...sizes, tileRows },
      places: { ...places, result },
      grid: [tiled({ extent: queries, size: tileRows, strides: { firstRow: 1 } }), ...batchGrid(1)],
    }),
    source: wideSource(panelShape(launch)),
    nanoseconds,
  };
}

function thinSteps(launch: Launch, result: BufferRef): Step[] {
  const { sizes, shape, places, nanoseconds, batchGrid, context, stored } = launch;
  const { heads, queries, keys, valueDepth, allRows } = sizes;
  const sharesKeys = stored.every(({ strides }) => strides.at(-3) === 0);
  const tileHeads = sharesKeys ? Math.min(heads, Math.floor(mostTileRows / queries)) : 1;
  const rows = tileHeads * queries;
  // Half of the registers hold sums.
  const turns = Math.ceil(rows / (context.target.vectorRegisters / 2 / sumsAtOnce));
  const dense = stored.every(({ shape, strides }) => strides.at(-1) === 1 || shape.at(-1) === 1);
  const [parts, entries] = [Math.ceil(keys / partKeys), context.workspace];
  const entryFloats = allRows * parts * entryLength(valueDepth);
  const attend = {
    ...thinLayout.write({
      sizes: { ...sizes, tileHeads, parts },
      places: { ...places, entries },
      grid: [tiled({ extent: parts, strides: { part: 1 } }), ...batchGrid(tileHeads)],
    }),
    source: thinSource({ ...shape, dense, queriesAtOnce: Math.ceil(rows / turns) }),
    nanoseconds: 2 * nanoseconds,
    workspaceBytes: 4 * entryFloats,
  };
  const merge = {
    ...mergeLayout.write({
      sizes: { parts, valueDepth, allRows },
      places: { entries, result },
      grid: [tiled({ extent: allRows, strides: { row: 1 } })],
    }),
    source: mergeSource(shape.lanes),
    nanoseconds: entryFloats / 4,
  };
  return [attend, merge];
}

export function attentionSteps(
  node: PrimitiveNode,
  options: AttentionOptions,
  context: StepContext,
): Step[] {
  const [launch, result] = [launchOf(node, options, context), context.place(node)];
  return isThin(launch) ? thinSteps(launch, result) : [wideStep(launch, result)];
}

export function backwardSteps(
  node: PrimitiveNode,
  options: GradientOptions,
  context: StepContext,
): Step[] {
  const launch = launchOf(node, options, context);
  const { batch, sizes, places, otherPlaces, nanoseconds, batchGrid } = launch;
  const { heads, queries, keys, depth, valueDepth, allRows } = sizes;
  const tileHeads = options.sharesKeys ? heads : 1;
  const keyHeads = elementCount(batch) / tileHeads;
  const multiplies = 2.5 * tileHeads * queries * keys * (depth + valueDepth);
  const parts = Math.max(
    Math.ceil(Math.sqrt(multiplies / mostMultipliesInTile)),
    Math.min(Math.ceil(enoughTiles / keyHeads), Math.floor(Math.min(queries, keys) / leastPart)),
  );
  const [ofQuery, ofKey, ofValue] = [options.ofQuery, options.ofKey, options.ofValue].map(Number);
  const own = {
    ...{ tileHeads, parts, ofQuery, ofKey, ofValue },
    partRows: roundUp(queries / parts, widestPanel),
    partKeys: roundUp(keys / parts, keysPerCounter),
  };
  // Peaks must come from scores that are summed as the gradient's are, which the thin kernel's are not.
  const [slot, start] = context.workspace;
  const past = (columns: number): BufferRef => [slot, start + 4 * allRows * columns];
  const again = isThin(launch)
    ? [{ ...wideStep(launch, past(0)), workspaceBytes: 4 * allRows * (valueDepth + 2) }]
    : [];
  const [output, peak, share] =
    again.length > 0 ? [0, valueDepth, valueDepth + 1].map(past) : otherPlaces;
  const upstream = otherPlaces[3];
  const keysAt = ofQuery * allRows * depth;
  const gradients = {
    ofQuery: context.place(node),
    ofKey: context.place(node, keysAt),
    ofValue: context.place(node, keysAt + ofKey * keyHeads * keys * depth),
  };
  const keyStrides = denseView([...(options.sharesKeys ? batch.with(-1, 1) : batch), keys]).strides;
  const waves = allAxes(parts).map((wave) => ({
    ...backwardLayout.write({
      sizes: { ...sizes, ...own, wave },
      places: { ...places, ...gradients, output, peak, share, upstream },
      grid: [
        tiled({ extent: parts, strides: { part: 1 } }),
        ...batchGrid(tileHeads, (axis) => ({ keyNumber: keyStrides[axis] })),
      ],
    }),
    source: backwardSource(panelShape(launch)),
    nanoseconds: (2.5 * nanoseconds) / parts,
  }));
  return [...again, ...waves];
}
