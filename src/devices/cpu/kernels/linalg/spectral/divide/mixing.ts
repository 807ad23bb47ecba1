/** The matrix that takes the bases of a node's halves to its own. */

import type { Expr } from "../../../../../../compiler/loop/builder.ts";
import { magnitude, withSignOf } from "../../../../../../compiler/maths/float-format.ts";
import { rotated } from "../../code/element.ts";
import type { Matrix } from "../../code/matrix.ts";
import { forDown, type Vector } from "../../code/vector.ts";
import type { Form } from "../sweeps.ts";
import { gapBetween, header, integerAt, type Node, rankOf } from "./node.ts";

/**
 * The weight for which the computed roots are exact (Gu and Eisenstat). Vectors that are made from
 * such weights are orthogonal, however near their roots lie.
 */
export function fitWeight(form: Form, node: Node, slot: Expr): void {
  const { poles, origins, offsets } = node;
  const pole = poles.get(slot).re;
  const toRoot = (at: Expr, lanes: number) =>
    gapBetween(form, origins.get(at, lanes).re, pole).add(offsets.get(at, lanes).re);
  const productOver = (first: Expr, end: Expr) =>
    poles.span(first, end.sub(first)).product((step, lanes) => {
      const at = first.add(step);
      return toRoot(at, lanes).div(gapBetween(form, poles.get(at, lanes).re, pole));
    });
  const square = productOver(slot.like(0), slot)
    .mul(productOver(slot.add(1), integerAt(node.header, header.equationSize)))
    .mul(toRoot(slot, 1));
  node.fittedWeights.set(slot, withSignOf(magnitude(square).sqrt(), node.weights.get(slot).re));
}

/** Writes the row of `mixing` that belongs to a slot, in the order of the new values. */
export function writeMixingRow(form: Form, node: Node, slot: Expr, mixing: Matrix, isLeft: Expr) {
  const { code, first, size, rows } = node;
  const rank = rankOf(node.newValues, slot);
  const place = form === "tridiagonal" ? rank : size.sub(1).sub(rank);
  node.values.set(place, node.newValues.get(slot));
  const row = mixing.row(first.add(place)).span(first, size);
  row.fill(0);
  const count = integerAt(node.header, header.equationSize);
  const isLeftSingular = form === "bidiagonal" ? isLeft : undefined;
  code.if(
    slot.lt(count),
    () => writeVector(form, node, slot, row, isLeftSingular),
    () => row.set(integerAt(rows, slot), 1),
  );
  // The first rotation of a bidiagonal matrix joins the null vectors, which only the right side has.
  const firstRotation = isLeftSingular?.select(code.index(1), 0) ?? 0;
  forDown(code, firstRotation, integerAt(node.header, header.rotations), (at) => {
    const pair = [node.kept, node.emptied].map((list) => integerAt(list, at));
    const back = { cos: node.cosines.get(at), sin: node.sines.get(at).neg() };
    const results = rotated(back, row.get(pair[0]), row.get(pair[1]));
    for (const [index, result] of results.entries()) row.set(pair[index], result);
  });
}

function writeVector(form: Form, node: Node, slot: Expr, row: Vector, isLeftSingular?: Expr): void {
  const { code, poles, rows } = node;
  const [origin, offset] = [node.origins, node.offsets].map((list) => list.get(slot).re);
  const vector = row.inScratch(integerAt(node.header, header.equationSize));
  vector.inVectors((at, lanes) => {
    const pole = poles.get(at, lanes).re;
    const entry = node.fittedWeights
      .get(at, lanes)
      .over(gapBetween(form, pole, origin).sub(offset));
    vector.set(at, isLeftSingular ? entry.unless(isLeftSingular, entry.scale(pole)) : entry, lanes);
  });
  if (isLeftSingular) code.if(isLeftSingular, () => vector.set(0, -1));
  const factor = origin.like(1).div(vector.dot(vector).re.sqrt());
  code.for(0, vector.length, 1, (at) => row.set(integerAt(rows, at), vector.get(at).scale(factor)));
}
