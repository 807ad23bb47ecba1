/**
 * A function in a module's copy still closes over the original. While it runs, the copy's tensors
 * stand in for the original's variables, or else part of a gradient would be lost.
 */

import type { Tensor } from "./tensor.ts";

type StandIn = (given: Tensor) => Tensor;

export let standIn: StandIn | undefined;

export function withStandIn<T>(inner: StandIn, body: () => T): T {
  const outer = standIn;
  standIn = inner;
  try {
    return body();
  } finally {
    standIn = outer;
  }
}
