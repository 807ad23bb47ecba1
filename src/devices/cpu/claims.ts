/** The composed ops that the CPU has kernels for. `kernels/steps.ts` runs their routines. */

import type { Claims } from "../../compiler/claims.ts";

export const cpuClaims: Claims = {};
