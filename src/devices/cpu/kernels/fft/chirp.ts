/** The routines that Bluestein's algorithm needs between its transforms. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import type { DType } from "../../../../core/dtype.ts";
import type { ChirpOptions } from "../../../../ir/fourier/passes.ts";
import { fineBits } from "../../../../ir/fourier/tables.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { Complex, splitRoot } from "./butterflies.ts";
import { joined, split } from "./lanes.ts";

const tileElements = 2048;

const chirpLayout = new Layout({
  sizes: ["length", "count", "period", "fineBits", "sign"],
  buffers: ["roots", "result"],
  cursors: ["first"],
});

/** `for (i) result[i] = root(min(i, count - i) ** 2 % period);` */
const chirpSource = (dtype: DType) =>
  routine(`chirp ${dtype}`, (code) => {
    const { length, count, period, fineBits, sign } = chirpLayout.sizes(code);
    const { roots, result } = chirpLayout.pointers(code, { roots: "float64", result: dtype });
    chirpLayout.forEachTile(code, ({ first }) => {
      code.for(first, first.add(tileElements).min(length), 1, (at) => {
        // Unsigned, so that even a square that wraps stays inside the table.
        const distance = at.min(count.sub(at)).to("uint64");
        const exponent = distance.mul(distance).rem(period.to("uint64")).to("int64");
        const { re, im } = splitRoot(roots, fineBits, exponent);
        result.store(at.shl(1), re);
        result.store(at.shl(1).add(1), im.mul(sign.to("float64")));
      });
    });
  });

export function chirpStep(node: PrimitiveNode, options: ChirpOptions, context: StepContext): Step {
  const { count, period, inverse } = options;
  const length = node.count / 2;
  const [roots, result] = placesOf(node, context);
  const launch = chirpLayout.write({
    sizes: { length, count, period, fineBits: fineBits(period), sign: inverse ? -1 : 1 },
    places: { roots, result },
    grid: [tiled({ extent: length, size: tileElements, strides: { first: 1 } })],
  });
  return { ...launch, source: chirpSource(node.dtype), nanoseconds: 4 * length };
}

const modulateLayout = new Layout({
  sizes: ["rows", "givenLength", "length", "weighted", "tileRows"],
  buffers: ["given", "weights", "result"],
  cursors: ["firstRow", "first"],
});

/** `for (row, i) result[row][i] = i < weighted ? given[row][i] * weights[i] : 0;` */
const modulateSource = (dtype: DType, lanes: number) =>
  routine(`modulate ${dtype} ${lanes}`, (code) => {
    const { rows, givenLength, length, weighted, tileRows } = modulateLayout.sizes(code);
    const { given, weights, result } = modulateLayout.pointers(code, {
      given: dtype,
      weights: dtype,
      result: dtype,
    });
    modulateLayout.forEachTile(code, ({ firstRow, first }) => {
      code.for(firstRow, firstRow.add(tileRows).min(rows), 1, (row) => {
        const [from, to] = [
          given.plus(row.mul(givenLength).shl(1)),
          result.plus(row.mul(length).shl(1)),
        ];
        code.for(first, first.add(tileElements).min(length), lanes, (at) => {
          const halves = (end: Expr) =>
            [0, lanes].map((half) => {
              const offset = at.shl(1).add(half);
              return { offset, count: end.shl(1).sub(offset) };
            });
          const [x, weight] = [from, weights].map((pairs) => {
            const [re, im] = split(
              halves(weighted).map(({ offset, count }) => pairs.load(offset, lanes, { count })),
            );
            return new Complex(re, im);
          });
          const { re, im } = x.mul(weight);
          const vectors = joined([re, im]);
          for (const [half, { offset, count }] of halves(length).entries())
            to.store(offset, vectors[half], { count });
        });
      });
    });
  });

export function modulateStep(node: PrimitiveNode, context: StepContext): Step {
  const [[rows, givenLength], [, weightCount]] = node.operands.map(({ view }) => view.shape);
  const length = node.count / rows / 2;
  const weighted = Math.min(givenLength, weightCount, length);
  const tileRows = Math.ceil(tileElements / length);
  const [given, weights, result] = placesOf(node, context);
  const launch = modulateLayout.write({
    sizes: { rows, givenLength, length, weighted, tileRows },
    places: { given, weights, result },
    grid: [
      tiled({ extent: length, size: tileElements, strides: { first: 1 } }),
      tiled({ extent: rows, size: tileRows, strides: { firstRow: 1 } }),
    ],
  });
  const source = modulateSource(node.dtype, lanesFor([node.dtype], context.target));
  return { ...launch, source, nanoseconds: node.count / 4 };
}
