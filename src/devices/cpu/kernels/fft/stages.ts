/**
 * Transforms in a thread's scratch, one in each lane, by decimation in frequency. It works in place,
 * and leaves the results with their digits reversed.
 *
 *     for (each stage, each block of radix * part elements, j < part)
 *       block[j + k * part] = butterfly(block[j], block[j + part], ...)[k] * root(j * k);
 */

import type { Expr, ExprLike, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import { stageFields } from "../../../../ir/fourier/tables.ts";
import { butterfly, Complex } from "./butterflies.ts";

/** Each has a butterfly in registers. A larger prime is done by loops. */
const unrolledRadices = [2, 4, 8, 3, 5, 7];

/** A kernel has the radices of one of these sets, since the rare ones are slow to compile. */
const radixSets = [unrolledRadices.slice(0, 3), unrolledRadices.slice(0, 5)];

/** Null stands for every radix. */
export const radixSetFor = (radices: readonly number[]): readonly number[] | null =>
  radixSets.find((set) => radices.every((radix) => set.includes(radix))) ?? null;

/** Each element is a vector of real parts, and then one of imaginary parts. */
export class Signals {
  constructor(
    private readonly code: LoopBuilder,
    private readonly start: Pointer,
    readonly lanes: number,
  ) {}

  plus(at: ExprLike): Signals {
    const { code, start, lanes } = this;
    return new Signals(code, start.plus(code.index(at).mul(2 * lanes)), lanes);
  }

  load(at: ExprLike): Complex {
    const { start, lanes } = this.plus(at);
    return new Complex(start.load(0, lanes), start.load(lanes, lanes));
  }

  /** Counts real and imaginary parts alike. */
  storePart(at: Expr, part: Expr): void {
    this.start.store(at.mul(this.lanes), part);
  }

  store(at: ExprLike, { re, im }: Complex): void {
    const { start, lanes } = this.plus(at);
    start.store(0, re);
    start.store(lanes, im);
  }
}

type Stage = Record<(typeof stageFields)[number], Expr>;

interface Work {
  readonly radixSet: readonly number[] | null;
  readonly signals: Signals;
  /** Room for the elements of one butterfly. */
  readonly spare: Signals;
  readonly length: Expr;
  /** Once blocks are this short, each goes through all its stages while it is in the first cache. */
  readonly chunk: Expr;
  readonly stageCount: Expr;
  readonly stages: Pointer;
  readonly roots: Pointer;
}

export class Stages {
  constructor(
    private readonly code: LoopBuilder,
    private readonly work: Work,
  ) {}

  write(): void {
    const { code } = this;
    const { length, chunk, stageCount, stages } = this.work;
    code.for(0, length, chunk, (first) =>
      code.for(0, stageCount, 1, (index) => {
        const row = stages.plus(index.mul(stageFields.length));
        const [radix, part, rootStride] = stageFields.map((_, at) => row.load(at).to("int64"));
        const span = radix.mul(part).max(chunk);
        code.if(first.rem(span).eq(0), () => this.stage({ radix, part, rootStride }, first, span));
      }),
    );
  }

  private stage(stage: Stage, first: Expr, span: Expr): void {
    const { code } = this;
    const forEachButterfly = (body: (elements: Signals, j: Expr) => void) =>
      code.for(first, first.add(span), stage.radix.mul(stage.part), (block) =>
        code.for(0, stage.part, 1, (j) => body(this.work.signals.plus(block.add(j)), j)),
      );
    for (const radix of this.work.radixSet ?? unrolledRadices) {
      code.if(stage.radix.eq(radix), () =>
        forEachButterfly((elements, j) => this.inRegisters(radix, stage, elements, j)),
      );
    }
    if (this.work.radixSet) return;
    code.if(stage.radix.gt(Math.max(...unrolledRadices)), () =>
      forEachButterfly((elements, j) => this.ofPrime(stage, elements, j)),
    );
  }

  private twiddled(x: Complex, exponent: Expr, { rootStride }: Stage): Complex {
    return x.mul(Complex.load(this.work.roots, exponent.mul(rootStride)));
  }

  private inRegisters(radix: number, stage: Stage, elements: Signals, j: Expr): void {
    const places = allAxes(radix).map((k) => stage.part.mul(k));
    const results = butterfly(places.map((at) => elements.load(at)));
    const store = (change: (result: Complex, k: number) => Complex) => () => {
      for (const [k, result] of results.entries())
        elements.store(places[k], k === 0 ? result : change(result, k));
    };
    this.code.if(
      j.eq(0),
      store((result) => result),
      store((result, k) => this.twiddled(result, j.mul(k), stage)),
    );
  }

  /** An odd butterfly, as loops. `spare` holds the sums, and the differences from its other end. */
  private ofPrime(stage: Stage, elements: Signals, j: Expr): void {
    const { code } = this;
    const { spare, roots } = this.work;
    const { radix, part, rootStride } = stage;
    const end = radix.add(1).shr(1);
    const first = elements.load(0);
    const summed = (start: Complex) => {
      const [re, im] = [code.mutable(start.re), code.mutable(start.im)];
      const total = new Complex(re, im);
      const add = (term: Complex, factor: ExprLike) => {
        const next = term.scaled(factor, total);
        re.set(next.re);
        im.set(next.im);
      };
      return { total, add };
    };
    const all = summed(first);
    code.for(1, end, 1, (at) => {
      const [a, b] = [at, radix.sub(at)].map((each) => elements.load(each.mul(part)));
      spare.store(at, a.add(b));
      spare.store(radix.sub(at), a.sub(b));
      all.add(a.add(b), 1);
    });
    elements.store(0, all.total);
    const unit = part.mul(rootStride);
    code.for(1, end, 1, (k) => {
      const [even, odd] = [summed(first), summed(first.each((each) => each.like(0)))];
      const exponent = code.mutable(k);
      code.for(1, end, 1, (at) => {
        const root = Complex.load(roots, exponent.mul(unit));
        even.add(spare.load(at), root.re);
        odd.add(spare.load(radix.sub(at)), root.im);
        const next = exponent.add(k);
        exponent.set(next.lt(radix).select(next, next.sub(radix)));
      });
      const turned = odd.total.turned();
      const put = (at: Expr, result: Complex) =>
        elements.store(at.mul(part), this.twiddled(result, j.mul(at), stage));
      put(k, even.total.sub(turned));
      put(radix.sub(k), even.total.add(turned));
    });
  }
}
