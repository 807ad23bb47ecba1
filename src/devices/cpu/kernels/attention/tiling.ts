/** Fits attention to the CPU: which of the two kernels runs, and how it is cut into tiles. */

import { elementCount } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { denseView } from "../../../../ir/view.ts";
import { lanesFor } from "../fused.ts";
import { placesOf, type Step, type StepContext, tiled } from "../step.ts";
import { attentionLayout, mostTileRows, type Shape } from "./shape.ts";
import { thinSource } from "./thin.ts";
import { panelVectors, wideSource } from "./wide.ts";

/** Up to here, a panel of the wide kernel would be half empty. */
const mostThinQueries = 8;
const tilesPerThread = 4;
/** A tile cannot be interrupted, and this takes about 25 ms. */
const mostMultipliesInTile = 2 ** 30;

/** The operands are query, key, value and mask, each with the whole batch, and then the scale. */
export function attentionStep(node: PrimitiveNode, causal: boolean, context: StepContext): Step {
  const [query, key, value, mask] = node.operands.map(({ view }) => view);
  const batch = query.shape.slice(0, -2);
  const [queries, depth] = query.shape.slice(-2);
  const [keys, valueDepth] = value.shape.slice(-2);
  const [queryRow, queryColumn] = query.strides.slice(-2);
  const [keyRow, keyColumn] = key.strides.slice(-2);
  const [valueRow, valueColumn] = value.strides.slice(-2);
  const [maskRow, maskColumn] = mask.strides.slice(-2);
  const { target, threads } = context;
  const lanes = lanesFor([node.dtype], target);
  const shape: Shape = { lanes, mask: node.operands[3].node.dtype as Shape["mask"] };
  // The two kernels sum in different orders, so this must follow from the sizes alone.
  const isThin = queries <= mostThinQueries;

  const headAxis = batch.length - 1;
  const heads = batch[headAxis] ?? 1;
  const sharesKeys = key.strides[headAxis] === 0 && value.strides[headAxis] === 0;
  const leastRows = isThin ? 1 : lanes * panelVectors;
  let tileRows = isThin ? queries : mostTileRows;
  let tileHeads = isThin && sharesKeys ? Math.min(heads, Math.floor(mostTileRows / queries)) : 1;
  const tiles = () =>
    (elementCount(batch) / heads) * Math.ceil(heads / tileHeads) * Math.ceil(queries / tileRows);
  const areTooFew = () => threads > 1 && tiles() < (isThin ? 1 : tilesPerThread) * threads;
  const areTooLong = () =>
    tileHeads * tileRows * keys * (depth + valueDepth) > mostMultipliesInTile;
  while ((areTooFew() || areTooLong()) && tileHeads * tileRows > leastRows) {
    if (tileHeads > 1) tileHeads = Math.ceil(tileHeads / 2);
    else tileRows = Math.ceil(tileRows / 2);
  }

  const result = denseView([...batch, queries, valueDepth]);
  const alongBatch = (extent: number, axis: number) => ({
    extent,
    size: axis === headAxis ? tileHeads : 1,
    strides: {
      firstHead: Number(axis === headAxis),
      queryAt: query.strides[axis],
      keyAt: key.strides[axis],
      valueAt: value.strides[axis],
      maskAt: mask.strides[axis],
      resultAt: result.strides[axis],
    },
  });
  const places = placesOf(node, context);
  const dense = [query, key, value].every(
    ({ shape, strides }) => strides.at(-1) === 1 || shape.at(-1) === 1,
  );
  const vectorSteps = (elementCount(batch) * queries * keys * (depth + valueDepth + 32)) / lanes;
  return {
    ...attentionLayout.write({
      sizes: {
        ...{ heads, queries, keys, depth, valueDepth, tileHeads, tileRows },
        ...{ queryRow, queryColumn, keyRow, keyColumn, valueRow, valueColumn, maskRow, maskColumn },
        diagonal: causal ? keys - queries : keys,
        queryHead: query.strides[headAxis] ?? 0,
        maskHead: mask.strides[headAxis] ?? 0,
      },
      places: {
        query: places[0],
        key: places[1],
        value: places[2],
        mask: places[3],
        scale: places[4],
        result: places[5],
      },
      grid: [
        tiled({
          extent: queries,
          size: tileRows,
          strides: { firstRow: 1, queryAt: queryRow, maskAt: maskRow, resultAt: valueDepth },
        }),
        ...batch.map(alongBatch).reverse().map(tiled),
      ],
    }),
    source: isThin
      ? thinSource({ ...shape, dense })
      : wideSource({ ...shape, registerRows: target.vectorRegisters > 16 ? 8 : 6 }),
    nanoseconds: vectorSteps / (isThin ? 2 : 4) + elementCount(batch) * queries * 50,
  };
}
