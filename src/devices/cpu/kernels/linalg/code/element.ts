/** Real or complex float64 numbers in loop IR, so that each algorithm is written once for both. */

import type { Expr, Mutable } from "../../../../../compiler/loop/builder.ts";
import { bitsOf, magnitude } from "../../../../../compiler/maths/float-format.ts";
import { allAxes } from "../../../../../core/shape.ts";

export const epsilon = 2 ** -52;

/** A real number has no `im`, and generates no code for one. */
export class Element {
  constructor(
    readonly re: Expr,
    readonly im?: Expr,
  ) {}

  get parts(): Expr[] {
    return this.im ? [this.re, this.im] : [this.re];
  }

  add({ re, im }: Element): Element {
    return new Element(this.re.add(re), this.im && im ? this.im.add(im) : (this.im ?? im));
  }

  sub(other: Element): Element {
    return this.add(other.neg());
  }

  neg(): Element {
    return this.each((part) => part.neg());
  }

  conj(): Element {
    return new Element(this.re, this.im?.neg());
  }

  mul(other: Element): Element {
    if (!other.im) return this.scale(other.re);
    if (!this.im) return other.scale(this.re);
    return new Element(
      this.re.mul(other.re).sub(this.im.mul(other.im)),
      this.re.mul(other.im).add(this.im.mul(other.re)),
    );
  }

  /** `this * factor + addend`, fused where the CPU can. All three are real, or all complex. */
  mulAdd(factor: Element, addend: Element): Element {
    if (!this.im || !factor.im || !addend.im) return real(this.re.mulAdd(factor.re, addend.re));
    return new Element(
      this.im.neg().mulAdd(factor.im, this.re.mulAdd(factor.re, addend.re)),
      this.im.mulAdd(factor.re, this.re.mulAdd(factor.im, addend.im)),
    );
  }

  div(other: Element): Element {
    if (!other.im) return this.over(other.re);
    const size = other.largestPart();
    const unit = other.over(size);
    return this.mul(unit.conj()).over(unit.squaredMagnitude()).over(size);
  }

  scale(factor: Expr | number): Element {
    return this.each((part) => part.mul(factor));
  }

  over(divisor: Expr): Element {
    return this.each((part) => part.div(divisor));
  }

  squaredMagnitude(): Expr {
    return this.parts.map((part) => part.mul(part)).reduce((a, b) => a.add(b));
  }

  magnitude(): Expr {
    return this.im ? hypot(this.parts) : magnitude(this.re);
  }

  /** A cheap stand-in for the magnitude. */
  largestPart(): Expr {
    return largest(this.parts);
  }

  /** One of the two complex square roots. */
  sqrt(): Element {
    const { re, im = re.like(0) } = this;
    const major = this.magnitude().add(magnitude(re)).mul(0.5).sqrt();
    const minor = major.eq(0).select(0, im.div(major.mul(2)));
    return new Element(major, minor).unless(re.lt(0), new Element(minor, major));
  }

  unless(condition: Expr, other: Element | number): Element {
    const [re, im = 0] = other instanceof Element ? other.parts : [other];
    return new Element(condition.select(re, this.re), this.im && condition.select(im, this.im));
  }

  each(change: (part: Expr) => Expr): Element {
    return new Element(change(this.re), this.im && change(this.im));
  }
}

/** An element in registers that can be assigned. */
export class Accumulator extends Element {
  constructor({ re, im }: Element) {
    super(re.code.mutable(re), im?.code.mutable(im));
  }

  set({ parts }: Element): void {
    for (const [index, part] of this.parts.entries()) (part as Mutable).set(parts[index]);
  }

  addProduct(a: Element, b: Element): void {
    this.set(a.mulAdd(b, this));
  }
}

export const elementOf = ([re, im]: readonly Expr[]): Element => new Element(re, im);

export const real = (value: Expr): Element => new Element(value);

/** The greatest magnitude, or NaN if there is one. */
export function largest(values: readonly Expr[]): Expr {
  return values.map(magnitude).reduce((a, b) => a.ne(a).select(a, a.max(b)));
}

/** The root of the sum of squares, without overflow or underflow on the way. */
export function hypot(values: readonly Expr[]): Expr {
  const unit = powerOfTwoNear(largest(values));
  const squares = values.map((value) => value.div(unit)).map((value) => value.mul(value));
  const total = squares.reduce((a, b) => a.add(b));
  return total.sqrt().mul(unit);
}

/** Scaling by it is exact, and its reciprocal is finite. */
export function powerOfTwoNear(size: Expr): Expr {
  const exponentBits = 0x7ffn << 52n;
  const power = bitsOf(size).and(exponentBits).bitsAs("float64");
  return power.max(2 ** -1022).min(2 ** 1022);
}

export interface Rotation {
  readonly cos: Element;
  readonly sin: Element;
}

/** A sum of squares between these has neither overflowed nor lost digits. */
const [leastSafeSquare, greatestSafeSquare] = [2 ** -900, 2 ** 900];

/** The rotation that takes `(a, b)` to `(length, 0)`. A sweep waits for each, so scaling is a branch. */
export function givens(a: Element, b: Element): Rotation & { length: Expr } {
  const { code } = a.re;
  const squares = a.squaredMagnitude().add(b.squaredMagnitude());
  const length = code.mutable(squares.sqrt());
  const [cos, sin] = [a, b].map((side) => new Accumulator(side.over(length)));
  code.if(squares.gt(leastSafeSquare).and(squares.lt(greatestSafeSquare)).not(), () => {
    const unit = powerOfTwoNear(largest([...a.parts, ...b.parts]));
    const [x, y] = [a.over(unit), b.over(unit)];
    const scaled = x.squaredMagnitude().add(y.squaredMagnitude()).sqrt();
    cos.set(x.over(scaled).unless(scaled.eq(0), 1));
    sin.set(y.over(scaled).unless(scaled.eq(0), 0));
    length.set(scaled.mul(unit));
  });
  return { cos, sin, length };
}

/** Joins the lanes in pairs. */
export function foldLanes(x: Expr, join: (a: Expr, b: Expr) => Expr): Expr {
  let folded = x;
  for (let half = x.lanes / 2; half >= 1; half /= 2)
    folded = join(folded, folded.shuffle(allAxes(x.lanes).map((lane) => lane ^ half)));
  return folded.shuffle([0]);
}

export const sumOfLanes = (x: Expr): Expr => foldLanes(x, (a, b) => a.add(b));

export function rotated({ cos, sin }: Rotation, x: Element, y: Element): [Element, Element] {
  return [cos.mul(x).add(sin.mul(y)), cos.conj().mul(y).sub(sin.conj().mul(x))];
}
