/** A closure cannot be looked into, so a tape notes which variables each module's methods use. */

import { leavesOf } from "../nest.ts";
import type { Tensor } from "../tensor.ts";

/** For each module that was called from outside any other. */
export type Uses = Map<object, Set<Tensor>>;

let uses: Uses | undefined;
export let used: Set<Tensor> | undefined;

export function noteUses<T>(into: Uses, body: () => T): T {
  const outer = [uses, used] as const;
  [uses, used] = [into, undefined];
  try {
    return body();
  } finally {
    [uses, used] = outer;
  }
}

/** `method`, which under a tape also notes what it uses beside its arguments. */
export const noting = (method: (...args: unknown[]) => unknown) =>
  new Proxy(method, {
    apply(_, self, args) {
      if (!uses || used) return method.apply(self, args);
      const own = uses.get(self) ?? new Set();
      uses.set(self, own);
      used = own;
      try {
        return method.apply(self, args);
      } finally {
        used = undefined;
        for (const given of leavesOf(args)) own.delete(given as Tensor);
      }
    },
  });
