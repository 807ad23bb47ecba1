/**
 * Sets up the secular equation that joins two solved halves. A row whose entry of the coupling is
 * negligible keeps its value and its vector, and stays out of the equation. Of two rows with nearly
 * one value, a rotation makes that so for one.
 */

import type { Expr } from "../../../../../../compiler/loop/builder.ts";
import { magnitude, withSignOf } from "../../../../../../compiler/maths/float-format.ts";
import { epsilon, givens, largest, powerOfTwoNear } from "../../code/element.ts";
import type { Job } from "../../steps/kernel.ts";
import type { Form } from "../sweeps.ts";
import type { bandParameters } from "./leaf.ts";
import { header, integerAt, type Node, nodeAt, noValue, rankOf, setInteger } from "./node.ts";

const tolerance = 2 * epsilon;

/** The equation needs a weight at the pole of 0, and no second pole there. This does for both. */
export const nearlyZero = 2 ** -100;

type BandJob = Job<typeof bandParameters>;

/** Fills `coupling`, in the unit that it gives. `reach` times an entry is what dropping it changes. */
function couple(form: Form, { d, e, left, right }: BandJob, node: Node, half: Expr) {
  const { code, first, size, values, coupling } = node;
  const cut = first.add(half).sub(1);
  const beta = e.get(cut).re;
  const alpha = form === "tridiagonal" ? magnitude(beta) : d.get(cut).re;
  if (form === "bidiagonal") for (const end of [half, size]) values.set(end.sub(1), 0);
  const unit = powerOfTwoNear(largest([values.largestPart(), alpha, beta]));
  const root = magnitude(alpha).div(unit).sqrt();
  const [ofFirst, ofSecond, reach] =
    form === "tridiagonal"
      ? [root, withSignOf(root, beta), root]
      : [alpha.div(unit), beta.div(unit), unit.like(1)];
  const basis = form === "tridiagonal" ? left : right;
  code.for(0, size, 1, (i) => {
    const isFirst = i.lt(half);
    const edge = basis.get(first.add(i), isFirst.select(cut, cut.add(1)));
    coupling.set(i, edge.scale(isFirst.select(ofFirst, ofSecond)));
  });
  return { unit, reach };
}

export function setUpEquation(form: Form, job: BandJob, index: Expr): void {
  const node = nodeAt(job, index);
  const { code, first, size, values, coupling, order, rows, poles, weights } = node;
  const half = index.mul(2).add(1).mul(job.table.columns).div(job.nodes.mul(2)).sub(first);
  const { unit, reach } = couple(form, job, node, half);
  const [count, setAside, rotations] = [0, 0, 0].map((zero) => code.mutable(code.index(zero)));

  const include = (row: Expr, pole: Expr) => {
    setInteger(rows, count, row);
    poles.set(count, pole);
    count.set(count.add(1));
  };
  const exclude = (row: Expr) => {
    setAside.set(setAside.add(1));
    setInteger(rows, size.sub(setAside), row);
    node.newValues.set(size.sub(setAside), values.get(row));
  };
  const moveEntry = (kept: Expr, emptied: Expr) => {
    const { cos, sin, length } = givens(coupling.get(kept), coupling.get(emptied));
    coupling.set(kept, length);
    setInteger(node.kept, rotations, kept);
    setInteger(node.emptied, rotations, emptied);
    node.cosines.set(rotations, cos);
    node.sines.set(rotations, sin);
    rotations.set(rotations.add(1));
  };

  // The two null vectors of a bidiagonal matrix give the pole at 0, and the new null vector.
  const [special, fixedPoles] = form === "bidiagonal" ? [2, 1] : [0, 0];
  if (form === "bidiagonal") {
    const [cut, last] = [half.sub(1), size.sub(1)];
    for (const row of [cut, last]) values.set(row, noValue);
    moveEntry(cut, last);
    coupling.set(cut, coupling.get(cut).re.max(nearlyZero));
    include(cut, unit.like(0));
    exclude(last);
  }

  code.for(0, size, 1, (row) => setInteger(order, rankOf(values, row), row));
  code.for(special, size, 1, (rank) => {
    const row = integerAt(order, rank);
    const scaled = values.get(row).re.div(unit);
    const pole = form === "bidiagonal" ? scaled.max(nearlyZero) : scaled;
    const previous = count.sub(1).max(0);
    const isNegligible = coupling.get(row).magnitude().mul(reach).le(tolerance);
    const isRepeated = count.gt(fixedPoles).and(pole.sub(poles.get(previous).re).le(tolerance));
    code.if(isRepeated.and(isNegligible.not()), () => moveEntry(integerAt(rows, previous), row));
    code.if(
      isNegligible.or(isRepeated),
      () => exclude(row),
      () => include(row, pole),
    );
  });
  code.for(0, count, 1, (slot) => weights.set(slot, coupling.get(integerAt(rows, slot))));
  setInteger(node.header, header.equationSize, count);
  setInteger(node.header, header.rotations, rotations);
  node.header.set(header.unit, unit);
}
