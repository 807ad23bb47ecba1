/**
 * Attention's gradient, which works the weights out again a block at a time.
 *
 *     for (each head that shares the keys, and each strip of its queries) {
 *       means[:] = sum(upstream[j][:] * output[j][:]);
 *       for (each block of keys, and each panel that may see some of them) {
 *         weights = exp(scores - peak) * share;
 *         slopes = weights * (values @ upstream - means) * scale;
 *         ofQuery += keys.T @ slopes;  ofKey += slopes @ query;  ofValue += weights @ upstream;
 *       }
 *     }
 *
 * Queries and keys are both cut into `parts`, and a tile is one part of each. In wave `w`, part `i`
 * of the queries meets part `i - w` of the keys. So no two tiles of a wave add to the same place,
 * and each sum has one order on any number of threads.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import type { KernelSource } from "../../../kernel-library.ts";
import { forEachVector, routine } from "../../step.ts";
import { keyBlock, type PanelShape } from "../panels.ts";
import { type Rows, stagedStride } from "../scratch.ts";
import { Corner, mostTileRows, zerosOf } from "../shape.ts";

import { meet, prepare } from "./slopes.ts";
import { backwardLayout, type Gradient, Work } from "./work.ts";

/** Some queries of one head, and the keys that their tile has. */
interface Strip {
  readonly rows: Expr;
  readonly firstKey: Expr;
  readonly endKey: Expr;
  readonly keyNumber: Expr;
  cornerAt(top: Expr): Corner;
}

function write(work: Work): void {
  const { code, args, starts } = work;
  const { queries, keys, partRows, partKeys, parts, wave } = args;
  backwardLayout.forEachTile(code, (at) => {
    const firstRow = at.part.mul(partRows).min(queries);
    const firstKey = at.part.add(parts).sub(wave).rem(parts).mul(partKeys).min(keys);
    const [endRow, endKey] = [
      firstRow.add(partRows).min(queries),
      firstKey.add(partKeys).min(keys),
    ];
    const { keyNumber } = at;
    for (const name of ["ofKey", "ofValue"] as const)
      begin(work, name, keyNumber.add(firstKey), endKey.sub(firstKey));
    code.for(0, args.tileHeads, 1, (head) => {
      begin(work, "ofQuery", at.rowAt.add(head.mul(queries)).add(firstRow), endRow.sub(firstRow));
      code.for(firstRow, endRow, mostTileRows, (row) => {
        const cornerAt = (top: Expr) => new Corner(args, starts, at, head, row.add(top));
        differentiate(work, {
          rows: endRow.sub(row).min(mostTileRows),
          firstKey,
          endKey,
          keyNumber,
          cornerAt,
        });
      });
    });
  });
}

/** The first wave meets each row of each gradient once, and zeroes it. */
function begin(work: Work, name: Gradient, first: Expr, rows: Expr): void {
  const { code } = work;
  const { lanes } = work.shape;
  work.ifWanted(name, (columns) => {
    const start = work.starts[name].plus(first.mul(columns));
    const length = work.args.wave.eq(0).select(rows.mul(columns), 0);
    forEachVector(code, length, lanes, (at, count) =>
      start.store(at, zerosOf(code, lanes), { count }),
    );
  });
}

function addTo(
  work: Work,
  name: Gradient,
  first: Expr,
  rows: Expr,
  from: (columns: Expr) => Rows,
): void {
  work.ifWanted(name, (columns) => {
    const to = work.starts[name].plus(first.mul(columns));
    work.panels.write(from(columns), to, rows, columns, (row) => to.plus(row.mul(columns)));
  });
}

function differentiate(work: Work, strip: Strip): void {
  const { code, panels, scratch } = work;
  const { width } = panels;
  const { rows, cornerAt } = strip;
  const eachPanel = (body: (corner: Corner, rows: Expr, top: Expr) => void) =>
    code.for(0, rows, width, (top) => body(cornerAt(top), rows.sub(top).min(width), top));
  const last = cornerAt(rows.sub(1).and(-width));
  const end = panels.keysSeen(last).min(strip.endKey);
  code.if(strip.firstKey.lt(end), () => {
    eachPanel((corner, height, top) => prepare(work, corner, height, top));
    panels.clearPanels(scratch.ofQuery, rows);
    code.for(strip.firstKey, end, keyBlock, (firstKey) => {
      const keys = end.sub(firstKey).min(keyBlock);
      const block = panels.stage(last, firstKey, keys, scratch);
      for (const name of ["ofKey", "ofValue"] as const)
        work.ifWanted(name, (columns) =>
          panels.clear(scratch[name], stagedStride(columns).mul(keys)),
        );
      eachPanel((corner, height, top) => {
        const count = panels.keysSeen(corner).sub(firstKey).min(keys);
        code.if(count.gt(0), () => meet(work, { ...block, corner, rows: height, count }, top));
      });
      for (const name of ["ofKey", "ofValue"] as const) {
        const sums = (columns: Expr) => ({ start: scratch[name], row: stagedStride(columns) });
        addTo(work, name, strip.keyNumber.add(firstKey), keys, sums);
      }
    });
    eachPanel(({ number }, height, top) =>
      addTo(work, "ofQuery", number, height, (columns) =>
        panels.unpack(panels.at(scratch.ofQuery, top), columns, scratch.spare),
      ),
    );
  });
}

export const backwardSource = (shape: PanelShape): KernelSource =>
  routine(`attention gradients ${JSON.stringify(shape)}`, (code) => write(new Work(code, shape)));
