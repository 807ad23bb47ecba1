/** Fourier transforms, whose complex numbers are pairs along a last axis, and the tables that go with them. */

import { widened } from "../../../core/dtype.ts";
import { apply } from "../../../ops/apply.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { findOp } from "../../../ops/registry.ts";
import { type Importers, maybe, maybeDType, number, op } from "../record.ts";
import {
  along,
  axisOf,
  knownSize,
  minus,
  onlyNumberIn,
  over,
  plus,
  range,
  sizeOf,
  sizesIn,
  sliced,
} from "../sizes.ts";

interface Transform {
  readonly axis: number;
  readonly n: number | null;
  readonly inverse: number;
  readonly onesided: number;
}

function transformed(pairs: Tensor, { axis, n, inverse, onesided }: Transform): Tensor {
  const count = knownSize(pairs, -1);
  // In float32, a frequency that is absent would get the rounding errors of all the others.
  const [re, im] = ops.unstack(ops.castTo(pairs, inverse ? widened(pairs.dtype) : "float64"), {
    axis: -1,
  });
  const kind = inverse ? (onesided ? "irfft" : "ifft") : onesided && count === 1 ? "rfft" : "fft";
  const signal = kind === "rfft" ? re : ops.complex(re, im ?? ops.zerosLike(re));
  const [whole] = apply(findOp(kind), [signal], { n, axis });
  const y =
    kind === "fft" && onesided
      ? sliced(whole, axis, 0, plus(over(sizeOf(whole, axis), 2), 1))
      : whole;
  return ops.castTo(
    ops.stack(kind === "irfft" ? [y] : [ops.real(y), ops.imag(y)], { axis: -1 }),
    pairs.dtype,
  );
}

/** `terms[0] - terms[1] * cos(t) + terms[2] * cos(2 * t)`, as `t` goes once around. */
function cosineWindow(
  size: Tensor,
  terms: readonly number[],
  attrs: { periodic: number; output_datatype: Tensor["dtype"] | null },
): Tensor {
  const length = onlyNumberIn(size);
  const angles = ops.multiply(
    ops.castTo(range(0, length), "float64"),
    (2 * Math.PI) / (attrs.periodic ? length : length - 1),
  );
  const waves = terms.map((term, at) =>
    ops.multiply(ops.cos(ops.multiply(angles, at)), at % 2 ? -term : term),
  );
  return ops.castTo(
    waves.reduce((a, b) => ops.add(a, b)),
    attrs.output_datatype ?? "float32",
  );
}

export const signals: Importers = {
  DFT: op(1, { axis: maybe(number), inverse: 0, onesided: 0 }, ([x, length, given], attrs) => {
    const axis = axisOf(
      x,
      given ? onlyNumberIn(given) : (attrs.axis ?? (attrs.opset < 20 ? 1 : -2)),
    );
    return transformed(x, { ...attrs, axis, n: length ? onlyNumberIn(length) : null });
  }),
  STFT: op(
    2,
    { onesided: 1 },
    ([given, hop, window, frameLength], { onesided }) => {
      const x = given.shape?.length === 2 ? ops.expandDims(given, { axis: [2] }) : given;
      const [[step], [length]] = [
        sizesIn(hop),
        window ? [sizeOf(window, 0)] : frameLength ? sizesIn(frameLength) : [sizeOf(x, 1)],
      ];
      const frames = plus(over(minus(sizeOf(x, 1), length), step), 1);
      const starts = ops.multiply(range(0, frames), ops.castTo(hop, "int64"));
      const framed = ops.take(x, ops.add(along(starts, 0, 2), along(range(0, length), 1, 2)), {
        axis: 1,
      });
      return transformed(window ? ops.multiply(framed, along(window, 2, 4)) : framed, {
        axis: 2,
        n: null,
        inverse: 0,
        onesided,
      });
    },
    { fixed: [2] },
  ),
  // Its function body, unlike those of the other windows, changed with its attributes.
  HammingWindow: op(
    1,
    { periodic: 1, output_datatype: maybeDType, alpha: maybe(number), beta: maybe(number) },
    ([size], attrs) => {
      const [alpha, beta] = attrs.opset < 29 ? [25 / 46, 21 / 46] : [0.54, 0.46];
      return cosineWindow(size, [attrs.alpha ?? alpha, attrs.beta ?? beta], attrs);
    },
  ),
  MelWeightMatrix: op(5, { output_datatype: maybeDType }, (inputs, { output_datatype }) => {
    const [bands, length, rate, low, high] = inputs.map(onlyNumberIn);
    const [first, last] = [low, high].map((hertz) => Math.log1p(hertz / 700));
    const steps = ops.castTo(range(0, bands + 2), "float64");
    const hertz = ops.multiply(
      ops.expm1(ops.add(ops.multiply(steps, (last - first) / (bands + 2)), first)),
      700,
    );
    const edges = ops.floor(ops.divide(ops.multiply(hertz, length + 1), rate));
    const [left, centre, right] = [0, 1, 2].map((at) => sliced(edges, 0, at, at + bands));
    const bins = along(ops.castTo(range(0, Math.floor(length / 2) + 1), "float64"), 0, 2);
    const slope = (foot: Tensor) =>
      ops.divNoNan(ops.subtract(bins, foot), ops.subtract(centre, foot));
    const sides = ops.maximum(ops.where(ops.less(bins, centre), slope(left), slope(right)), 0);
    return ops.castTo(ops.where(ops.equal(bins, centre), 1, sides), output_datatype ?? "float32");
  }),
};
