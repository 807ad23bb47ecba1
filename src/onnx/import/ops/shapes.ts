/** Ops that tell or change a shape, or that cut, join and pad. */

import { allAxes, normalizeAxes, padShape } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { type Importers, maybe, number, numbers, oneOf, op, valueOp } from "../record.ts";
import {
  axisOf,
  broadcast,
  choose,
  dimsOf,
  greatest,
  isEqual,
  isSame,
  least,
  minus,
  numbersIn,
  over,
  padded,
  plus,
  productOf,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sizesIn,
  sliced,
  split,
  times,
  vectorOf,
  withSizes,
} from "../sizes.ts";
import { type Size, Undecided } from "../small.ts";

const axesAttr = { axes: maybe(numbers) };

/** Newer opsets take as an input what older ones took as an attribute. */
const listed = (
  attribute: readonly number[] | null,
  input: Tensor | undefined,
): readonly number[] | null => attribute ?? (input ? numbersIn(input) : null);

function reshape(x: Tensor, shape: readonly Size[], allowsZero: boolean): Tensor {
  if (allowsZero) return reshaped(x, shape);
  // A 0 stands for the size that the axis has.
  const sizes = shape.map((size, axis) => {
    if (typeof size === "number" ? size !== 0 : axis >= rankOf(x)) return size;
    const own = sizeOf(x, axis);
    return isSame(size, own) ? own : plus(size, times(isEqual(size, 0), own));
  });
  return reshaped(x, sizes);
}

/** What exporters write for "to the end", in either direction. */
const isEndless = (bound: Size): boolean =>
  bound === 2 ** 31 - 1 || bound === Number.MAX_SAFE_INTEGER;

function blocks(
  x: Tensor,
  shape: readonly Size[],
  axes: readonly number[],
  result: readonly Size[],
): Tensor {
  return reshaped(ops.permuteDims(reshaped(x, shape), { axes }), result);
}

const blockAttrs = { blocksize: number, mode: oneOf("DCR", "CRD") };

export const shapes: Importers = {
  Identity: valueOp(1, {}, ([x]) => [x]),
  Shape: op(1, { start: 0, end: maybe(number) }, ([x], { start, end }) =>
    vectorOf(dimsOf(x).slice(start, end ?? undefined)),
  ),
  Size: op(1, {}, ([x]) => scalarOf(productOf(dimsOf(x)))),
  Reshape: op(2, { allowzero: 0 }, ([x, shape], { allowzero }) =>
    reshape(x, sizesIn(shape), !!allowzero),
  ),
  Flatten: op(1, { axis: 1 }, ([x], { axis }) =>
    reshaped(x, [productOf(dimsOf(x).slice(0, axis)), productOf(dimsOf(x).slice(axis))]),
  ),
  Squeeze: op(1, axesAttr, ([x, given], { axes }) => {
    const axis = listed(axes, given);
    if (axis?.length) return ops.squeeze(x, { axis });
    if (!x.shape || x.shape.includes(null)) throw new Undecided();
    return reshaped(
      x,
      dimsOf(x).filter((size) => size !== 1),
    );
  }),
  Unsqueeze: op(1, axesAttr, ([x, given], { axes }) =>
    ops.expandDims(x, { axis: listed(axes, given) ?? [] }),
  ),
  Transpose: op(1, { perm: maybe(numbers) }, ([x], { perm }) =>
    ops.permuteDims(x, { axes: perm ?? allAxes(rankOf(x)).reverse() }),
  ),
  Expand: op(2, {}, ([x, shape]) => {
    const wanted = sizesIn(shape);
    const rank = Math.max(rankOf(x), wanted.length);
    const own = padShape(dimsOf(x), rank);
    // Either side may broadcast. Sizes that disagree are left for `broadcast_to` to refuse.
    const sizes = padShape(wanted, rank).map((size, axis) =>
      own[axis] === 1 || isSame(size, own[axis]) ? size : choose(isEqual(size, 1), own[axis], size),
    );
    return broadcast(x, sizes);
  }),
  Tile: op(2, {}, ([x, repeats]) =>
    withSizes("tile", [x], (mark) => ({ repetitions: sizesIn(repeats).map(mark) })),
  ),
  Concat: op(1, { axis: number }, (inputs, { axis }) =>
    inputs.length === 1 ? inputs[0] : ops.concat(inputs, { axis }),
  ),
  Split: op(
    1,
    { axis: 0, split: maybe(numbers), num_outputs: maybe(number) },
    ([x, given], attrs) => {
      const [size, count] = [sizeOf(x, attrs.axis), attrs.node.output.length];
      const lengths = attrs.split ?? (given && given.shape?.[0] !== 0 ? sizesIn(given) : null);
      const even = over(plus(size, count - 1), count);
      if (!lengths)
        return allAxes(count).map((at) =>
          sliced(x, attrs.axis, times(at, even), times(at + 1, even)),
        );
      const total = (lengths as readonly Size[]).reduce(plus, 0);
      const checked = withSizes("ensure_shape", [x], (mark) => ({
        shape: allAxes(rankOf(x)).map((at) => (at === axisOf(x, attrs.axis) ? mark(total) : null)),
      }));
      return split(isSame(total, size) ? x : checked[0], attrs.axis, lengths);
    },
  ),
  Slice: op(
    1,
    { starts: maybe(numbers), ends: maybe(numbers), ...axesAttr },
    ([x, ...given], attrs) => {
      if (!(attrs.starts && attrs.ends) && !(given[0] && given[1]))
        throw invalid("needs starts and ends");
      const [starts, ends] = [attrs.starts ?? sizesIn(given[0]), attrs.ends ?? sizesIn(given[1])];
      const [axes, steps] = [
        listed(attrs.axes, given[2]) ?? allAxes(starts.length),
        listed(null, given[3]),
      ];
      if ([starts, ends, steps ?? axes].some(({ length }) => length !== axes.length))
        throw invalid("starts, ends, axes and steps must be equally long");
      return axes.reduce((y, axis, at) => {
        // Backward from before the start, ONNX takes the first element, where Python takes none.
        const isBackward = (steps?.[at] ?? 1) < 0 && starts[at] !== -1;
        const start = isBackward ? greatest(starts[at], minus(0, sizeOf(y, axis))) : starts[at];
        return sliced(y, axis, start, isEndless(ends[at]) ? null : ends[at], steps?.[at]);
      }, x);
    },
  ),
  Pad: op(
    1,
    { mode: oneOf("constant", "reflect", "edge", "wrap"), pads: maybe(numbers), value: 0 },
    ([x, given, value, axes], attrs) => {
      const pads = attrs.pads ?? (given ? sizesIn(given) : []);
      const chosen = normalizeAxes(listed(null, axes), rankOf(x));
      if (pads.length !== 2 * chosen.length)
        throw invalid(`needs ${2 * chosen.length} pads, got ${pads.length}`);
      const widths = allAxes(rankOf(x)).map((axis): [Size, Size] => {
        const at = chosen.indexOf(axis);
        return at < 0 ? [0, 0] : [pads[at], pads[at + chosen.length]];
      });
      const fill = value && value.shape?.[0] !== 0 ? reshaped(value, []) : attrs.value || undefined;
      return padded(x, widths, fill, attrs.mode);
    },
    { fixed: [2] },
  ),
  CenterCropPad: op(2, axesAttr, ([x, shape], { axes }) => {
    const [chosen, sizes] = [normalizeAxes(axes, rankOf(x)), sizesIn(shape)];
    if (sizes.length !== chosen.length)
      throw invalid(`needs ${chosen.length} sizes, got ${sizes.length}`);
    const widths = dimsOf(x).map((size, axis): [Size, Size] => {
      const growth = chosen.includes(axis) ? minus(sizes[chosen.indexOf(axis)], size) : 0;
      const before = minus(over(greatest(growth, 0), 2), over(minus(0, least(growth, 0)), 2));
      return [before, minus(growth, before)];
    });
    return padded(x, widths);
  }),
  Trilu: op(1, { upper: 1 }, ([x, k], { upper }) =>
    withSizes(upper ? "triu" : "tril", [x], (mark) => ({ k: k ? mark(sizesIn(k)[0]) : 0 })),
  ),
  DepthToSpace: op(1, blockAttrs, ([x], { blocksize: b, mode }) => {
    const [n, all, h, w] = allAxes(4).map((axis) => sizeOf(x, axis));
    const c = over(all, b * b);
    const result = [n, c, times(h, b), times(w, b)];
    return mode === "DCR"
      ? blocks(x, [n, b, b, c, h, w], [0, 3, 4, 1, 5, 2], result)
      : blocks(x, [n, c, b, b, h, w], [0, 1, 4, 2, 5, 3], result);
  }),
  SpaceToDepth: op(1, blockAttrs, ([x], { blocksize: b, mode }) => {
    const [n, c, h, w] = allAxes(4).map((axis) => over(sizeOf(x, axis), axis < 2 ? 1 : b));
    const axes = mode === "DCR" ? [0, 3, 5, 1, 2, 4] : [0, 1, 3, 5, 2, 4];
    return blocks(x, [n, c, h, b, w, b], axes, [n, times(c, b * b), h, w]);
  }),
};
