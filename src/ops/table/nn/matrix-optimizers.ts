/** Optimiser steps that treat a parameter as a matrix. They are pure, as those in `optimizers.ts` are. */

import { requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp } from "../../define.ts";
import { settingDType } from "../../widening.ts";
import { onesLike } from "../arrays/creation.ts";
import { matrixTranspose } from "../arrays/manipulation.ts";
import { castTo } from "../arrays/structure.ts";
import {
  add,
  divide,
  maximum,
  minimum,
  multiply,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { rsqrt, sqrt } from "../elementwise/exponential.ts";
import { pow } from "../elementwise/power.ts";
import { matmul } from "../linalg/matmul.ts";
import { pNorm } from "../statistics/power-sums.ts";
import { countAlong, mean } from "../statistics/reduction.ts";
import { decoupledDecay, inStateDType, mix, shrunk } from "./optimizers.ts";

const rootMeanSquare = (x: Tensor): Tensor => sqrt(mean(square(x)));

export const adafactorStep = defineMultiOp({
  name: "adafactor_step",
  namespace: "optim",
  doc: "A step of Adafactor (Shazeer and Stern, 2018), in PyTorch's form. The moments are means of the squared gradient along the last axis and the one before it. A vector keeps all its squares in `row_moment`. `step` counts from 1.",
  inputs: ["parameter", "gradient", "row_moment", "column_moment", "step", "lr"],
  standalone: ["step"],
  scalarDType: settingDType,
  attrs: {
    beta2_decay: attr.withDefault(
      attr.float("The new squares' share is `step` to this power."),
      -0.8,
    ),
    eps: attr.optional(attr.float("The least root of a moment; by default, the dtype's epsilon.")),
    min_scale: attr.withDefault(attr.float("The least size that a parameter counts as."), 1e-3),
    d: attr.withDefault(attr.float("The greatest root mean square of an update."), 1),
    weight_decay: decoupledDecay(0),
  },
  outputs: ["parameter", "row_moment", "column_moment"],
  compose({ parameter, gradient, row_moment, column_moment, step, lr, ...settings }) {
    const wide = inStateDType(parameter, row_moment, { gradient });
    const [value, slope, rate, count] = [parameter, gradient, lr, step].map(wide);
    const eps = settings.eps ?? (value.dtype === "float64" ? 2 ** -52 : 2 ** -23);
    const share = pow(count, settings.beta2_decay);
    const moved = (old: Tensor, fresh: Tensor) => add(old, multiply(subtract(fresh, old), share));
    const along = (x: Tensor, axis: number) => mean(x, { axis: [axis], keepdims: true });
    const isFactored = (parameter.shape?.length ?? 2) >= 2;
    const squares = square(slope);
    const rows = moved(row_moment, isFactored ? along(squares, -1) : squares);
    const columns = isFactored ? moved(column_moment, along(squares, -2)) : column_moment;
    const moment = isFactored
      ? multiply(divide(rows, maximum(along(rows, -2), eps)), columns)
      : rows;
    const update = multiply(slope, rsqrt(maximum(moment, eps * eps)));
    const size = multiply(
      maximum(rootMeanSquare(value), settings.min_scale),
      minimum(rate, rsqrt(count)),
    );
    const excess = maximum(divide(rootMeanSquare(update), settings.d), 1);
    const change = multiply(update, divide(size, excess));
    const next = subtract(shrunk(value, rate, settings.weight_decay), change);
    return [castTo(next, parameter.dtype), rows, columns];
  },
});

/** Jordan's quintic, which takes singular values quickly to about 1. */
const [linear, cubic, quintic] = [3.4445, -4.775, 2.0315];
const mostIterations = 99;

function orthogonalized(matrix: Tensor, iterations: number, eps: number): Tensor {
  const [rows, columns] = matrix.shape ?? [];
  // The same result, through the smaller Gram matrix.
  if (rows && columns && rows > columns)
    return matrixTranspose(orthogonalized(matrixTranspose(matrix), iterations, eps));
  let x = divide(matrix, maximum(pNorm(matrix), eps));
  for (let turn = 0; turn < iterations; turn++) {
    const gram = matmul(x, matrixTranspose(x));
    const factor = add(multiply(gram, cubic), multiply(matmul(gram, gram), quintic));
    x = add(multiply(x, linear), matmul(factor, x));
  }
  return x;
}

export const muonStep = defineMultiOp({
  name: "muon_step",
  namespace: "optim",
  doc: "A step of Muon (Jordan, 2024) on a matrix `[out, in]`: momentum, made nearly orthogonal by Newton-Schulz iterations.",
  inputs: ["parameter", "gradient", "first_moment", "lr"],
  scalarDType: settingDType,
  attrs: {
    weight_decay: decoupledDecay(0.1),
    momentum: attr.withDefault(attr.float("How much of the moment is kept."), 0.95),
    nesterov: attr.withDefault(attr.bool("Look one step ahead."), true),
    eps: attr.withDefault(attr.float("The least norm that the moment is divided by."), 1e-7),
    ns_steps: attr.withDefault(attr.size("How many iterations."), 5),
    adjust_lr_fn: attr.withDefault(
      attr.choice(["original", "match_rms_adamw"], "How the rate follows the matrix's shape."),
      "original",
    ),
  },
  outputs: ["parameter", "first_moment"],
  compose({ parameter, gradient, first_moment, lr, momentum, ns_steps, ...settings }) {
    requireRank("parameter", parameter.shape, 2);
    if (ns_steps > mostIterations)
      throw invalid(`ns_steps must be at most ${mostIterations}, got ${ns_steps}`);
    const wide = inStateDType(parameter, first_moment, { gradient, first_moment });
    const [value, slope, rate] = [parameter, gradient, lr].map(wide);
    const moment = mix(first_moment, slope, momentum);
    const ahead = settings.nesterov ? mix(moment, slope, momentum) : moment;
    const [rows, columns] = [0, 1].map((axis) =>
      multiply(onesLike(rate), countAlong(value, [axis])),
    );
    const gain =
      settings.adjust_lr_fn === "original"
        ? sqrt(maximum(divide(rows, columns), 1))
        : multiply(sqrt(maximum(rows, columns)), 0.2);
    const change = multiply(orthogonalized(ahead, ns_steps, settings.eps), multiply(rate, gain));
    const next = subtract(shrunk(value, rate, settings.weight_decay), change);
    return [castTo(next, parameter.dtype), moment];
  },
});
