/** Complex arithmetic on loop IR, and the forward transforms that are short enough for registers. */

import type { Expr, ExprLike, Pointer } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";

export class Complex {
  constructor(
    readonly re: Expr,
    readonly im: Expr,
  ) {}

  /** Pair number `at` of a table. */
  static load(table: Pointer, at: Expr): Complex {
    const pair = table.plus(at.shl(1));
    return new Complex(pair.load(0), pair.load(1));
  }

  add({ re, im }: Complex): Complex {
    return new Complex(this.re.add(re), this.im.add(im));
  }

  sub({ re, im }: Complex): Complex {
    return new Complex(this.re.sub(re), this.im.sub(im));
  }

  mul({ re, im }: Complex): Complex {
    return new Complex(
      this.re.mulAdd(re, this.im.mul(im).neg()),
      this.re.mulAdd(im, this.im.mul(re)),
    );
  }

  /** `this * factor + addend`, for a real factor. */
  scaled(factor: ExprLike, addend?: Complex): Complex {
    if (!addend) return this.each((part) => part.mul(factor));
    return new Complex(this.re.mulAdd(factor, addend.re), this.im.mulAdd(factor, addend.im));
  }

  conjugate(): Complex {
    return new Complex(this.re, this.im.neg());
  }

  /** Times -i. */
  turned(): Complex {
    return new Complex(this.im, this.re.neg());
  }

  each(change: (part: Expr) => Expr): Complex {
    return new Complex(change(this.re), change(this.im));
  }
}

/** The root of `exponent`, from `splitRoots`. */
export function splitRoot(table: Pointer, fineBits: Expr, exponent: Expr): Complex {
  const step = exponent.like(1).shl(fineBits);
  const coarse = Complex.load(table, exponent.shr(fineBits).add(step));
  return coarse.mul(Complex.load(table, exponent.and(step.sub(1))));
}

/** For up to 8 inputs, whose roots are whole eighths of a turn. */
function ofEvenLength(inputs: readonly Complex[]): Complex[] {
  const [evens, odds] = [0, 1].map((first) =>
    butterfly(inputs.filter((_, at) => at % 2 === first)),
  );
  const twiddled = odds.map((odd, at) => {
    const eighths = (8 * at) / inputs.length;
    const turned = eighths >= 2 ? odd.turned() : odd;
    return eighths % 2 === 1 ? turned.add(turned.turned()).scaled(Math.SQRT1_2) : turned;
  });
  return [
    ...evens.map((even, at) => even.add(twiddled[at])),
    ...evens.map((even, at) => even.sub(twiddled[at])),
  ];
}

/** Inputs `j` and `-j` share a cosine and a sine, and so do results `k` and `-k`. */
function ofOddLength([first, ...others]: readonly Complex[]): Complex[] {
  const half = allAxes(others.length / 2);
  const sums = half.map((j) => others[j].add(others[others.length - 1 - j]));
  const differences = half.map((j) => others[j].sub(others[others.length - 1 - j]));
  const pairs = half.map((k) => {
    const angle = (j: number) =>
      (2 * Math.PI * (((j + 1) * (k + 1)) % (others.length + 1))) / (others.length + 1);
    const even = half.reduce((total, j) => sums[j].scaled(Math.cos(angle(j)), total), first);
    const odd = half
      .slice(1)
      .reduce(
        (total, j) => differences[j].scaled(Math.sin(angle(j)), total),
        differences[0].scaled(Math.sin(angle(0))),
      )
      .turned();
    return [even.add(odd), even.sub(odd)];
  });
  return [
    sums.reduce((total, sum) => total.add(sum), first),
    ...pairs.map(([result]) => result),
    ...pairs.map(([, mirrored]) => mirrored).reverse(),
  ];
}

export function butterfly(inputs: readonly Complex[]): Complex[] {
  return inputs.length % 2 === 0 ? ofEvenLength(inputs) : ofOddLength(inputs);
}
