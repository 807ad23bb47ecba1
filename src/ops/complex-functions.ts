/** Lowers the elementary functions of complex values, with the special cases of C99's Annex G. */

import type { PrimitiveBuilder } from "../ir/builder.ts";
import type { ComplexFunction } from "../ir/primitives.ts";
import type { Value } from "../ir/value.ts";

export type Lowering = (p: PrimitiveBuilder, z: Value) => Value;

function byParts(name: ComplexFunction): Lowering {
  return (p, { real, imag }) =>
    p.complex(p.map(`${name}Real`, real, imag), p.map(`${name}Imag`, real, imag));
}

const timesI: Lowering = (p, z) => p.complex(p.map("negate", z.imag), z.real);
const overI: Lowering = (p, z) => p.complex(z.imag, p.map("negate", z.real));

/** A circular function from its hyperbolic twin: `f(z) = twin(iz) / i`. */
function turned(twin: Lowering): Lowering {
  return (p, z) => overI(p, twin(p, timesI(p, z)));
}

export const isFiniteReal: Lowering = (p, x) => p.map("less", p.map("abs", x), Infinity);

const exp: Lowering = (p, { real, imag }) => {
  // exp alone can overflow where its product with a cosine does not, so a large one goes in halves.
  const large = p.map("less", real.dtype === "float32" ? 88 : 709, real);
  const first = p.map("exp", p.map("select", large, p.map("multiply", real, 0.5), real));
  const second = p.map("select", large, first, 1);
  const scaled = (x: Value) => p.map("multiply", p.map("multiply", first, x), second);
  const lostAngle = p.map(
    "and",
    p.map("equal", p.map("abs", real), Infinity),
    p.map("not", isFiniteReal(p, imag)),
  );
  const vanishes = p.map("and", lostAngle, p.map("less", real, 0));
  const sine = p.map("select", vanishes, 0, scaled(p.map("sin", imag)));
  return p.complex(
    p.map("select", lostAngle, first, scaled(p.map("cos", imag))),
    p.map("select", p.map("equal", imag, 0), imag, sine),
  );
};

const isSmall: Lowering = (p, z) => p.map("less", p.map("hypot", z.real, z.imag), 0.5);

const expm1: Lowering = (p, z) => {
  const power = exp(p, z);
  const halfSine = p.map("sin", p.map("multiply", z.imag, 0.5));
  const cosineLessOne = p.map("multiply", p.map("multiply", halfSine, halfSine), -2);
  const grown = p.map("multiply", p.map("expm1", p.map("add", z.real, 0)), p.map("cos", z.imag));
  const small = p.map("add", grown, cosineLessOne);
  return p.complex(
    p.map("select", isSmall(p, z), small, p.map("subtract", power.real, 1)),
    power.imag,
  );
};

const log = byParts("log");

const log1p: Lowering = (p, z) => {
  const { real, imag } = z;
  const whole = log(p, p.complex(p.map("add", real, 1), imag));
  const excess = p.map(
    "add",
    p.map("multiply", real, p.map("add", real, 2)),
    p.map("multiply", imag, imag),
  );
  const small = p.map("multiply", p.map("log1p", excess), 0.5);
  return p.complex(p.map("select", isSmall(p, z), small, whole.real), whole.imag);
};

/** At an infinite real part, the array API gives the zero the sign of `imag`, and C that of its sine. */
const tanh: Lowering = (p, z) => {
  const { real, imag } = byParts("tanh")(p, z);
  const infinite = p.map("equal", p.map("abs", z.real), Infinity);
  return p.complex(real, p.map("select", infinite, p.map("copySign", 0, z.imag), imag));
};

export const complexFunctions = {
  sqrt: byParts("sqrt"),
  exp,
  expm1,
  log,
  log1p,
  log2: (p, z) => p.map("multiply", log(p, z), Math.LOG2E),
  log10: (p, z) => p.map("multiply", log(p, z), Math.LOG10E),
  sin: turned(byParts("sinh")),
  cos: (p, z) => byParts("cosh")(p, timesI(p, z)),
  tan: turned(tanh),
  asin: turned(byParts("asinh")),
  acos: byParts("acos"),
  atan: turned(byParts("atanh")),
  sinh: byParts("sinh"),
  cosh: byParts("cosh"),
  tanh,
  asinh: byParts("asinh"),
  acosh: byParts("acosh"),
  atanh: byParts("atanh"),
} satisfies Record<string, Lowering>;

/** `exp(w * log(z))`, in complex128, since exp magnifies the error of the product. */
export function complexPow(p: PrimitiveBuilder, z: Value, w: Value): Value {
  const [base, exponent] = [z.cast("complex128"), w.cast("complex128")];
  const power = exp(p, p.map("multiply", exponent, log(p, base))).cast(z.dtype);
  const vanishes = p.map("and", p.map("equal", z, 0), p.map("less", 0, w.real));
  return p.map("select", p.map("equal", w, 0), 1, p.map("select", vanishes, 0, power));
}
