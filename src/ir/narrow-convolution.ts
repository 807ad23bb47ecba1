/** A convolution to a few channels, such as a picture's three. */

import { allAxes, elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { foldTaps, paddedFor, type Slide } from "./windows.ts";

/** So few would leave most of a matmul's lanes idle. */
const fewOutputs = 8;

/** Whether outputs are so few that those of all taps take little more room than the inputs. */
export function isNarrow(
  x: Value,
  filters: Shape,
  slides: readonly Slide[],
  groups: number,
): boolean {
  const [inputs, outputs] = filters.slice(-2);
  const taps = elementCount(filters.slice(0, -2));
  if (groups > 1 || x.count === 0 || slides.some(({ stride }) => stride > 1)) return false;
  return outputs <= fewOutputs && outputs < inputs && taps > 1 && taps * outputs <= 2 * inputs;
}

/**
 * Multiplies each cell by the filters of all taps at once, with cells in the product's lanes. Each
 * position then adds up what its taps got.
 */
export function convolveByCells(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
): Value {
  const [inputs, outputs] = filters.shape.slice(-2);
  const cells = paddedFor(p, x, slides, 0);
  const byTap = filters.swapAxes(-1, -2).reshape([filters.count / inputs, inputs]);
  const planes = p
    .product(byTap, 1, cells.reshape([cells.count / inputs, inputs]).swapAxes(0, 1))
    .reshape([...filters.shape.slice(0, -2), outputs, ...cells.shape.slice(0, -1)]);
  const rank = slides.length;
  const { strides, offset } = planes.view;
  const [output, item, ...spatial] = strides.slice(rank);
  const reaching = planes.through({
    shape: [
      ...slides.map(({ taps }) => taps),
      outputs,
      x.shape[0],
      ...slides.map(({ count }) => count),
    ],
    strides: [
      ...slides.map(({ dilation }, at) => strides[at] + dilation * spatial[at]),
      output,
      item,
      ...spatial,
    ],
    offset,
  });
  const sums = foldTaps(p, "add", [reaching], allAxes(rank));
  return sums.reshape(sums.shape.slice(rank)).permute([...allAxes(rank + 2).slice(1), 0]);
}
