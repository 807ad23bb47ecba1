/** The composed ops that the CPU has kernels for. `kernels/steps.ts` runs their routines. */

import type { Claims } from "../../compiler/claims.ts";
import { normalizeAxis } from "../../core/shape.ts";
import { distinct } from "../../ir/distinct.ts";
import { sorted } from "../../ir/ordering.ts";
import { attention, attentionGradients } from "./kernels/attention/claims.ts";
import { maxPool, maxPoolGradient } from "./kernels/windows/claims.ts";

export const cpuClaims: Claims = {
  ops: {
    attention,
    attention_gradients: attentionGradients,
    max_of_windows: maxPool,
    max_of_windows_gradient: maxPoolGradient,
    sort: (p, [x], { axis, descending }) => [
      sorted(p, x, normalizeAxis(axis as number, x.rank), descending as boolean),
    ],
    unique_values: (p, [x], { size }) => [distinct(p, x, size as number).values],
    unique_counts(p, [x], { size }) {
      const { values, counts } = distinct(p, x, size as number);
      return [values, counts];
    },
  },
  narrowProducts: true,
  windows: true,
  sorting: true,
  fourier: true,
};
