/** Runs of elements in memory, and the vectorised loops that factorisations spend their time in. */

import type { Expr, ExprLike, LoopBuilder, Pointer } from "../../../../../compiler/loop/builder.ts";
import { magnitude } from "../../../../../compiler/maths/float-format.ts";
import { allAxes } from "../../../../../core/shape.ts";
import {
  Element,
  elementOf,
  foldLanes,
  powerOfTwoNear,
  type Rotation,
  rotated,
} from "./element.ts";

export const float = (code: LoopBuilder, value: number, lanes = 1): Expr =>
  code.literal(value, { dtype: "float64", lanes });

/** Counts from `end - 1` down to `first`. */
export function forDown(code: LoopBuilder, first: ExprLike, end: Expr, body: (at: Expr) => void) {
  code.for(first, end, 1, (step) => body(end.sub(1).sub(step).add(first)));
}

type Terms = (at: Expr, lanes: number) => Expr[];

/** Where two vectors meet, the length is that of the one whose method is called. */
export class Vector {
  constructor(
    readonly code: LoopBuilder,
    private readonly planes: readonly Pointer[],
    readonly length: Expr,
    private readonly lanes: number,
  ) {}

  get isComplex(): boolean {
    return this.planes.length > 1;
  }

  /** The real plane alone. */
  get re(): Vector {
    return new Vector(this.code, this.planes.slice(0, 1), this.length, this.lanes);
  }

  get im(): Vector {
    return new Vector(this.code, this.planes.slice(1), this.length, this.lanes);
  }

  span(start: ExprLike, length: ExprLike): Vector {
    const planes = this.planes.map((plane) => plane.plus(start));
    return new Vector(this.code, planes, this.code.index(length), this.lanes);
  }

  from(start: ExprLike): Vector {
    return this.span(start, this.length.sub(start));
  }

  first(length: ExprLike): Vector {
    return this.span(0, length);
  }

  /** A real vector at the start of the thread's scratch. */
  inScratch(length: Expr): Vector {
    return new Vector(this.code, [this.code.scratch(0, "float64")], length, this.lanes);
  }

  get(at: ExprLike, lanes = 1): Element {
    const [re, im] = this.planes.map((plane) => plane.load(at, lanes));
    return new Element(re, im);
  }

  set(at: ExprLike, value: Element | Expr | number, lanes = 1): void {
    const parts = value instanceof Element ? value.parts : [value];
    const zero = float(this.code, 0, lanes);
    for (const [index, plane] of this.planes.entries()) {
      plane.store(at, zero.like(parts[index] ?? 0).widen(lanes));
    }
  }

  fill(value: number): void {
    this.inVectors((at, lanes) => this.set(at, value, lanes));
  }

  copy(source: Vector): void {
    this.inVectors((at, lanes) => this.set(at, source.get(at, lanes), lanes));
  }

  update(change: (element: Element) => Element): void {
    this.inVectors((at, lanes) => this.set(at, change(this.get(at, lanes)), lanes));
  }

  add(other: Vector): void {
    this.inVectors((at, lanes) =>
      this.set(at, this.get(at, lanes).add(other.get(at, lanes)), lanes),
    );
  }

  addMultiple(factor: Element, other: Vector): void {
    this.inVectors((at, lanes) =>
      this.set(at, this.get(at, lanes).add(other.get(at, lanes).mul(factor)), lanes),
    );
  }

  /** Replaces each pair of elements, one from each vector. */
  mix(other: Vector, change: (x: Element, y: Element) => [Element, Element]): void {
    this.inVectors((at, lanes) => {
      const [x, y] = change(this.get(at, lanes), other.get(at, lanes));
      this.set(at, x, lanes);
      other.set(at, y, lanes);
    });
  }

  rotate(other: Vector, rotation: Rotation): void {
    this.mix(other, (x, y) => rotated(rotation, x, y));
  }

  /** Conjugates this vector's elements. */
  dot(other: Vector): Element {
    const terms: Terms = (at, lanes) => this.get(at, lanes).conj().mul(other.get(at, lanes)).parts;
    return elementOf(this.sums(this.planes.length, terms));
  }

  /** Adds up `count` series, which have a term for each element. */
  sums(count: number, terms: Terms): Expr[] {
    const zeros = allAxes(count).map(() => float(this.code, 0));
    return this.fold(zeros, (a, b) => a.add(b), terms);
  }

  product(factor: (at: Expr, lanes: number) => Expr): Expr {
    const terms: Terms = (at, lanes) => [factor(at, lanes)];
    return this.fold([float(this.code, 1)], (a, b) => a.mul(b), terms)[0];
  }

  /** NaN if any element is, since the bits of a NaN are the greatest. */
  largestPart(): Expr {
    const greater = (a: Expr, b: Expr) => a.max(b);
    const terms: Terms = (at, lanes) => [
      this.get(at, lanes)
        .parts.map((part) => magnitude(part).bitsAs("int64"))
        .reduce(greater),
    ];
    return this.fold([this.code.index(0)], greater, terms)[0].bitsAs("float64");
  }

  /** Divides by a power of two, which it returns, so that squares neither overflow nor vanish. */
  rescale(): Expr {
    const unit = powerOfTwoNear(this.largestPart());
    const reciprocal = unit.like(1).div(unit);
    this.update((element) => element.scale(reciprocal));
    return unit;
  }

  /** Runs `body` on whole vectors, and then on each element that is left. */
  inVectors(body: (at: Expr, lanes: number) => void): void {
    const whole = this.length.and(-this.lanes);
    this.code.for(0, whole, this.lanes, (at) => body(at, this.lanes));
    this.code.for(whole, this.length, 1, (at) => body(at, 1));
  }

  /** Folds a series of terms from each of the `identities`, all at once. */
  private fold(
    identities: readonly Expr[],
    join: (a: Expr, b: Expr) => Expr,
    terms: Terms,
  ): Expr[] {
    const { code } = this;
    const [wide, narrow] = [this.lanes, 1].map((lanes) =>
      identities.map((identity) => code.mutable(identity.widen(lanes))),
    );
    this.inVectors((at, lanes) => {
      const totals = lanes > 1 ? wide : narrow;
      for (const [index, term] of terms(at, lanes).entries()) {
        totals[index].set(join(totals[index], term));
      }
    });
    code.if(this.length.ge(this.lanes), () => {
      for (const [index, total] of narrow.entries())
        total.set(join(total, foldLanes(wide[index], join)));
    });
    return narrow;
  }
}
