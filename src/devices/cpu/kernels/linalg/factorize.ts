/** The steps that run a factorisation. */

import { type Factorization, layoutOf } from "../../../../ir/factorization.ts";
import type { Operand, PrimitiveNode } from "../../../../ir/primitives.ts";
import type { Step, StepContext } from "../step.ts";
import { cholesky } from "./cholesky.ts";
import { determinant } from "./determinant.ts";
import { inverse } from "./inverse.ts";
import { solve } from "./lu.ts";
import { qr, reflectedBasis } from "./qr.ts";
import { eig } from "./spectral/eig.ts";
import { eigh } from "./spectral/eigh.ts";
import { svd } from "./spectral/svd.ts";
import { Block } from "./steps/block.ts";
import type { Method, Results } from "./steps/method.ts";
import { Schedule } from "./steps/schedule.ts";

const methods: Record<Factorization["method"], Method> = {
  ...{ solve, inverse, determinant, cholesky, qr, reflectedBasis },
  ...{ eigh, svd, eig },
};

function blockOf({ node, view }: Operand, context: StepContext): Block {
  const [[, rows, columns], [batchStride, rowStride, columnStride]] = [view.shape, view.strides];
  const geometry = { rows, columns, rowStride, columnStride, batchStride };
  return new Block([context.place(node, view.offset)], geometry, node.dtype);
}

function resultsOf(node: PrimitiveNode, job: Factorization, context: StepContext): Results {
  const { words, regions } = layoutOf(job);
  const everything = { start: 0, rows: 1, columns: words, rowStride: words };
  const blocks = Object.entries({ ...regions, everything }).map(([name, { start, ...sizes }]) => {
    const planes = Array.from({ length: job.planes }, (_, plane) =>
      context.place(node, plane * words + start),
    );
    return [
      name,
      new Block(planes, { ...sizes, columnStride: 1, batchStride: job.planes * words }),
    ];
  });
  return Object.fromEntries(blocks);
}

export function factorizeSteps(
  node: PrimitiveNode,
  job: Factorization,
  context: StepContext,
): Step[] {
  const [batch] = node.operands[0].view.shape;
  const planes = node.operands.map((operand) => blockOf(operand, context));
  const inputs = [planes.slice(0, job.planes), planes.slice(job.planes)];
  const schedule = new Schedule(context, batch, job.planes);
  const given = inputs.filter(({ length }) => length > 0);
  methods[job.method](schedule, given, resultsOf(node, job, context));
  return schedule.finish();
}
