/** Rounds the rows of A to 8 bits, span by span, as `ir/quantized-product.ts` lays them out. */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { type RoundingOptions, spanWords, wordsInSpan } from "../../../../ir/quantized-product.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";

const layout = new Layout({ sizes: ["spans"], buffers: ["x", "rounded"], cursors: ["first"] });

const spansInTile = 64;

/** Adding this leaves the nearest integer in the lowest bits, and is defined for NaN too. */
const rounder = 1.5 * 2 ** 23;

/** The bits of 2^-120, below which the reciprocal of a scale would overflow. */
const leastSize = (127 - 120) << 23;

/** Every lane gets the fold of all of them. */
function acrossLanes(vectors: readonly Expr[], fold: (a: Expr, b: Expr) => Expr): Expr {
  let all = vectors.reduce(fold);
  for (let half = all.lanes / 2; half >= 1; half /= 2)
    all = fold(all, all.shuffle(allAxes(all.lanes).map((lane) => lane ^ half)));
  return all;
}

function write(code: LoopBuilder, { span, zero }: RoundingOptions, lanes: number): void {
  const { spans } = layout.sizes(code);
  const { x, rounded } = layout.pointers(code, { x: "float32", rounded: "int32" });
  const { rounded: bytes } = layout.pointers(code, { x: "float32", rounded: "int8" });
  layout.forEachTile(code, ({ first }) =>
    code.for(first, first.add(spansInTile).min(spans), 1, (at) => {
      const values = allAxes(span / lanes).map((part) =>
        x.load(at.mul(span).add(part * lanes), lanes),
      );
      // As an integer, NaN is the greatest, so it reaches the scale and with it every result.
      const sizes = values.map((value) => value.bitsAs("int32").and(0x7fffffff));
      const size = acrossLanes(sizes, (a, b) => a.max(b))
        .max(leastSize)
        .shuffle([0])
        .bitsAs("float32");
      const [scale, factor] = [size.div(127), size.like(127).div(size)];
      const codes = values.map((value) =>
        value.mul(factor).add(rounder).bitsAs("int32").shl(24).shr(24),
      );
      const start = at.mul(wordsInSpan(span));
      for (const [part, each] of codes.entries())
        bytes.store(
          start
            .add(spanWords.codes)
            .mul(4)
            .add(part * lanes),
          each,
        );
      const sum = acrossLanes(codes, (a, b) => a.add(b)).shuffle([0]);
      const correction = zero ? sum.mul(-zero) : sum.to("float32").mul(scale).bitsAs("int32");
      rounded.store(start.add(spanWords.scale), scale.bitsAs("int32"));
      rounded.store(start.add(spanWords.correction), correction);
    }),
  );
}

export function roundRowsStep(
  node: PrimitiveNode,
  options: RoundingOptions,
  context: StepContext,
): Step {
  const [spans, lanes] = [
    node.count / wordsInSpan(options.span),
    lanesFor(["float32"], context.target),
  ];
  const [x, rounded] = placesOf(node, context);
  return {
    ...layout.write({
      sizes: { spans },
      places: { x, rounded },
      grid: [tiled({ extent: spans, size: spansInTile, strides: { first: 1 } })],
    }),
    source: routine(`round rows ${JSON.stringify([options, lanes])}`, (code) =>
      write(code, options, lanes),
    ),
    nanoseconds: spans * 5 + 20,
  };
}
