/** Holds a function's arguments to the specs of its parameters. */

import { mergeShapes, shapesAgree } from "../core/shape.ts";
import { formatSpec, splitBound, type TensorSpec } from "../core/spec.ts";
import { invalid, quote } from "../core/status.ts";

function requireAgreeing(
  noun: string,
  needed: readonly TensorSpec[],
  given: readonly TensorSpec[],
): void {
  if (given.length !== needed.length) {
    throw invalid(`needs ${needed.length} ${noun}s, got ${given.length}`);
  }
  const at = needed.findIndex(
    ({ dtype, shape }, at) => dtype !== given[at].dtype || !shapesAgree(shape, given[at].shape),
  );
  if (at < 0) return;
  const message = `${noun} ${at} must be ${formatSpec(needed[at])}, got ${formatSpec(given[at])}`;
  throw invalid(message, needed[at].dtype === given[at].dtype ? undefined : "dtype");
}

/** Checks two lists of specs against each other, and gives all that they say together. */
export function agreed(
  noun: string,
  needed: readonly TensorSpec[],
  given: readonly TensorSpec[],
): TensorSpec[] {
  requireAgreeing(noun, needed, given);
  return given.map(({ dtype, shape }, at) => ({
    dtype,
    shape: mergeShapes(shape, needed[at].shape),
  }));
}

/** Gives the value of each named size. */
export function checkArguments(
  parameters: readonly TensorSpec[],
  args: readonly TensorSpec[],
): Map<string, number> {
  requireAgreeing("argument", parameters, args);
  return namedSizes(parameters, args);
}

/** The value of each named size, which must be within its bound. The arguments have the parameters' ranks. */
export function namedSizes(
  parameters: readonly TensorSpec[],
  args: readonly TensorSpec[],
  labelOf = (at: number) => `argument ${at}`,
): Map<string, number> {
  const [sizes, places] = [new Map<string, number>(), new Map<string, string>()];
  parameters.forEach(({ names }, at) => {
    names?.forEach((written, axis) => {
      const size = args[at].shape?.[axis] ?? null;
      if (written === null || size === null) return;
      const [name, most] = splitBound(written);
      if (size > most)
        throw invalid(
          `${labelOf(at)}: the size ${quote(name)} can be at most ${most}, got ${size}`,
        );
      if (sizes.get(name) === size) return;
      const place = `${size} on axis ${axis} of ${labelOf(at)}`;
      if (sizes.has(name))
        throw invalid(`the size ${quote(name)} is ${places.get(name)}, but ${place}`);
      sizes.set(name, size);
      places.set(name, place);
    });
  });
  return sizes;
}
