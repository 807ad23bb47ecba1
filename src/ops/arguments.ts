/** Holds a function's arguments to the specs of its parameters. */

import { mergeShapes, shapesAgree } from "../core/shape.ts";
import { formatSpec, type TensorSpec } from "../core/spec.ts";
import { invalid, quote } from "../core/status.ts";

/** Checks two lists of specs against each other, and gives all that they say together. */
export function agreed(
  noun: string,
  needed: readonly TensorSpec[],
  given: readonly TensorSpec[],
): TensorSpec[] {
  if (given.length !== needed.length) {
    throw invalid(`needs ${needed.length} ${noun}s, got ${given.length}`);
  }
  return needed.map((spec, index) => {
    const { dtype, shape } = given[index];
    if (dtype === spec.dtype && shapesAgree(shape, spec.shape))
      return { dtype, shape: mergeShapes(shape, spec.shape) };
    const message = `${noun} ${index} must be ${formatSpec(spec)}, got ${formatSpec(given[index])}`;
    throw invalid(message, dtype === spec.dtype ? undefined : "dtype");
  });
}

/** The value of each named size. The arguments have the parameters' ranks. */
export function namedSizes(
  parameters: readonly TensorSpec[],
  args: readonly TensorSpec[],
  labelOf = (at: number) => `argument ${at}`,
): Map<string, number> {
  const [sizes, places] = [new Map<string, number>(), new Map<string, string>()];
  for (const [at, { names = [] }] of parameters.entries()) {
    for (const [axis, name] of names.entries()) {
      const size = args[at].shape?.[axis] ?? null;
      if (name === null || size === null || sizes.get(name) === size) continue;
      const place = `${size} on axis ${axis} of ${labelOf(at)}`;
      if (sizes.has(name))
        throw invalid(`the size ${quote(name)} is ${places.get(name)}, but ${place}`);
      sizes.set(name, size);
      places.set(name, place);
    }
  }
  return sizes;
}
