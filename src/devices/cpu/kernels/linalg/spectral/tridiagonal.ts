/**
 * Reduces a Hermitian matrix to a real tridiagonal one. Row `j` of `work` is column `j`, from the
 * diagonal down. The reflection `k + 1` clears column `k`, and changes the rest by `- v w^H - w v^H`.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { Accumulator, sumOfLanes } from "../code/element.ts";
import { makeReflector } from "../code/householder.ts";
import { reduction } from "./reduction.ts";

export const tridiagonalize = reduction({
  name: "tridiagonal",
  parameters: { d: "vector", e: "vector", vectors: "matrix", taus: "vector" },
  elementNanoseconds: 0.05,

  turn({ code, work, pending, d, e, vectors, taus }, k) {
    const [column, v, w] = [work.row(k), vectors.row(k), pending].map((x) => x.from(k));
    const [tau, next] = [taus.get(k), k.add(1)];
    w.update((element) => element.mul(tau));
    w.addMultiple(w.dot(v).mul(tau).scale(-0.5), v);
    column.addMultiple(w.get(0).conj().neg(), v);
    column.addMultiple(v.get(0).conj().neg(), w);
    d.set(k, column.get(0));
    code.if(next.lt(work.rows), () => {
      const u = vectors.row(next).from(next);
      u.copy(column.from(1));
      const reflector = makeReflector(u);
      taus.set(next, reflector.tau);
      e.set(k, reflector.beta);
    });
  },

  /** Each stored element stands for its mirror image too, so it gives two terms of the product. */
  pass({ code, lanes, work, pending: w, vectors }, k, rows, sums) {
    const [v, u] = [vectors.row(k), vectors.row(k.add(1).min(work.rows.sub(1)))];
    const columns = rows.map((j) => {
      const [ofV, ofW, ofU] = [w.get(j).conj().neg(), v.get(j).conj().neg(), u.get(j)].map(
        (factor) => factor.each((part) => part.widen(lanes)),
      );
      return { j, column: work.row(j), ofV, ofW, ofU, mirrored: new Accumulator(work.zero(lanes)) };
    });
    const step = (at: Expr, places?: Expr) => {
      const [vs, ws, us] = [v, w, u].map((x) => x.get(at, lanes));
      let sum = sums.get(at, lanes);
      for (const { j, column, ofV, ofW, ofU, mirrored } of columns) {
        const updated = ws.mulAdd(ofW, vs.mulAdd(ofV, column.get(at, lanes)));
        const kept = places ? updated.unless(places.lt(j), 0) : updated;
        column.set(at, kept, lanes);
        mirrored.addProduct(kept.conj(), us);
        sum = (places ? kept.unless(places.eq(j), 0) : kept).mulAdd(ofU, sum);
      }
      sums.set(at, sum, lanes);
    };
    const corner = rows[0].and(-lanes);
    step(corner, code.laneIndex({ dtype: "int64", lanes }).add(corner));
    code.for(corner.add(lanes), work.columns, lanes, (at) => step(at));
    for (const { j, mirrored } of columns) sums.set(j, sums.get(j).add(mirrored.each(sumOfLanes)));
  },
});
