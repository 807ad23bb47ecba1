/** Lowers max pooling and its gradient to the CPU's routines. */

import type { Claim } from "../../../../compiler/claims.ts";
import { isFloat } from "../../../../core/dtype.ts";
import type { Attrs } from "../../../../ir/graph.ts";
import { asImage } from "../../../../ir/memory-order.ts";
import type { Value } from "../../../../ir/value.ts";
import { maxPoolByRoutine, unpoolByRoutine } from "../../../../ir/window-routines.ts";
import type { Slide } from "../../../../ir/windows.ts";
import { type Sliding, slidesOf } from "../../../../ops/table/nn/windows.ts";

/** Fewer would leave the lanes emptier than the composition's are. */
const leastChannels = 3;

/** Null also for windows that tile the image. They are a mere view of it, and fuse with other work. */
function slidesFor(x: Value, attrs: Attrs): Slide[] | null {
  const window = attrs.window as readonly number[];
  if (!isFloat(x.dtype) || x.count === 0 || window.length > 2) return null;
  if (x.shape[x.rank - 1] < leastChannels) return null;
  const slides = slidesOf(x.shape, window, attrs as Attrs & Sliding);
  const tile = ({ first, count, stride, taps }: Slide, at: number) =>
    first === 0 && stride === taps && count * taps === x.shape[at + 1];
  return slides.every(tile) ? null : slides;
}

export const maxPool: Claim = (p, [x], attrs) => {
  const slides = slidesFor(x, attrs);
  return slides && [asImage(maxPoolByRoutine(p, x, slides))];
};

export const maxPoolGradient: Claim = (p, [x, upstream], attrs) => {
  const slides = upstream.dtype === x.dtype ? slidesFor(x, attrs) : null;
  return slides && [asImage(unpoolByRoutine(p, x, upstream, slides))];
};
