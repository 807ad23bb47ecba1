import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";

/** Trims an axis to `size`, or pads its end with zeros. */
export function resized(p: PrimitiveBuilder, x: Value, axis: number, size: number): Value {
  if (size <= x.shape[axis]) return x.slice(axis, 0, size);
  const shape = x.shape.with(axis, size);
  const place = sliceView(denseView(shape), axis, 0, x.shape[axis]);
  return p.assemble({ dtype: x.dtype, shape }, [{ value: x, place }]);
}
