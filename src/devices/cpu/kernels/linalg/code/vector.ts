/** Runs of elements in memory, and the vectorised loops that factorisations spend their time in. */

import type { Expr, ExprLike, LoopBuilder, Pointer } from "../../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { Element, largest, powerOfTwoNear, type Rotation, rotated } from "./element.ts";

export const float = (code: LoopBuilder, value: number, lanes = 1): Expr =>
  code.literal(value, { dtype: "float64", lanes });

/** Counts from `end - 1` down to `first`. */
export function forDown(code: LoopBuilder, first: ExprLike, end: Expr, body: (at: Expr) => void) {
  code.for(first, end, 1, (step) => body(end.sub(1).sub(step).add(first)));
}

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
    const [re, im] = this.fold(
      this.planes.length,
      (a, b) => a.add(b),
      (at, lanes) => this.get(at, lanes).conj().mul(other.get(at, lanes)).parts,
    );
    return new Element(re, im);
  }

  /** NaN if any element is. */
  largestPart(): Expr {
    return this.fold(
      1,
      (a, b) => largest([a, b]),
      (at, lanes) => [this.get(at, lanes).largestPart()],
    )[0];
  }

  /** Divides by a power of two, which it returns, so that squares neither overflow nor vanish. */
  rescale(): Expr {
    const unit = powerOfTwoNear(this.largestPart());
    const reciprocal = unit.like(1).div(unit);
    this.update((element) => element.scale(reciprocal));
    return unit;
  }

  private inVectors(body: (at: Expr, lanes: number) => void): void {
    const whole = this.length.and(-this.lanes);
    this.code.for(0, whole, this.lanes, (at) => body(at, this.lanes));
    this.code.for(whole, this.length, 1, (at) => body(at, 1));
  }

  /** Folds `count` series of terms at once, each from zero. */
  private fold(
    count: number,
    join: (a: Expr, b: Expr) => Expr,
    terms: (at: Expr, lanes: number) => Expr[],
  ): Expr[] {
    const { code } = this;
    const zeros = (lanes: number) => allAxes(count).map(() => code.mutable(float(code, 0, lanes)));
    const [wide, narrow] = [zeros(this.lanes), zeros(1)];
    this.inVectors((at, lanes) => {
      const totals = lanes > 1 ? wide : narrow;
      for (const [index, term] of terms(at, lanes).entries()) {
        totals[index].set(join(totals[index], term));
      }
    });
    code.if(this.length.ge(this.lanes), () => {
      for (const [index, total] of narrow.entries()) {
        const lanes = allAxes(this.lanes).map((lane) => wide[index].shuffle([lane]));
        total.set(lanes.reduce((a, b) => join(a, b), total));
      }
    });
    return narrow;
  }
}
