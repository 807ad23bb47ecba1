/**
 * Reduces a matrix to a real bidiagonal one. Row `j` of `work` is column `j`. The left reflection `k`
 * clears column `k`, and the right one `k + 1` clears row `k`, which changes the rest by `- w v^H`.
 *
 * `v` is a multiple of that row, but for its first element. So the pass that finds the row can already
 * multiply the matrix by it, and `w` needs no pass of its own.
 */

import { Accumulator, sumOfLanes } from "../code/element.ts";
import { makeReflector } from "../code/householder.ts";
import { reduction } from "./reduction.ts";

/** Far below the rounding of a matrix of size 1. Products with less might underflow. */
const negligible = 2 ** -500;

export const bidiagonalize = reduction({
  name: "bidiagonal",
  parameters: {
    ...({ d: "vector", e: "vector", leftVectors: "matrix", leftTaus: "vector" } as const),
    ...({ rightVectors: "matrix", rightTaus: "vector" } as const),
  },
  elementNanoseconds: 0.12,

  turn({ code, work, pending, d, e, leftVectors, leftTaus, rightVectors, rightTaus }, k) {
    const [column, u, w] = [work.row(k), leftVectors.row(k), pending].map((x) => x.from(k));
    code.if(k.gt(0), () => {
      const { tau, beta, factor } = makeReflector(rightVectors.row(k).from(k));
      rightTaus.set(k, tau);
      e.set(k.sub(1), beta);
      w.mix(column, (others, first) => {
        const product = others.mul(factor).add(first).mul(tau);
        return [product, first.sub(product)];
      });
    });
    u.copy(column);
    const { tau, beta } = makeReflector(u);
    leftTaus.set(k, tau);
    d.set(k, beta);
  },

  pass({ code, lanes, work, pending: w, leftVectors, leftTaus, rightVectors }, k, rows, sums) {
    const [next, start] = [k.add(1), k.and(-lanes)];
    const [u, v] = [leftVectors.row(k), rightVectors.row(k)];
    const columns = rows.map((j) => work.row(j));
    const ofW = rows.map((j) => v.get(j).conj().neg());
    const overlaps = rows.map(() => new Accumulator(work.zero(lanes)));
    code.for(start, work.columns, lanes, (at) => {
      const [ws, us] = [w.get(at, lanes), u.get(at, lanes).conj()];
      for (const [index, column] of columns.entries()) {
        const updated = ws.mulAdd(ofW[index], column.get(at, lanes));
        column.set(at, updated, lanes);
        overlaps[index].addProduct(us, updated);
      }
    });
    const ofU = overlaps.map((sum) => sum.each(sumOfLanes).mul(leftTaus.get(k).conj()).neg());
    const weights = rows.map((j, index) => {
      const entry = columns[index].get(k).add(ofU[index]).conj();
      const weight = entry.unless(entry.largestPart().lt(negligible), 0);
      code.if(j.ge(next).and(j.lt(work.rows)), () => rightVectors.row(next).set(j, weight));
      return weight.unless(j.le(next), 0);
    });
    code.for(start, work.columns, lanes, (at) => {
      const us = u.get(at, lanes);
      let sum = sums.get(at, lanes);
      for (const [index, column] of columns.entries()) {
        const updated = us.mulAdd(ofU[index], column.get(at, lanes));
        column.set(at, updated, lanes);
        sum = updated.mulAdd(weights[index], sum);
      }
      sums.set(at, sum, lanes);
    });
  },
});
