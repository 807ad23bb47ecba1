/** 64-bit integers for WGSL, as two words with the low one first. */

/** Each function may call those before it. Shift counts are below 64. */
export const wordFunctions = {
  add64: `(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}`,
  subtract64: `(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}`,
  multiply64: `(a: vec2u, b: vec2u) -> vec2u {
  let first = (a.x >> 16) * (b.x & 0xffff) + (((a.x & 0xffff) * (b.x & 0xffff)) >> 16);
  let second = (a.x & 0xffff) * (b.x >> 16) + (first & 0xffff);
  let carried = (a.x >> 16) * (b.x >> 16) + (first >> 16) + (second >> 16);
  return vec2u(a.x * b.x, carried + a.x * b.y + a.y * b.x);
}`,
  lessUnsigned64: `(a: vec2u, b: vec2u) -> bool {
  return select(a.y < b.y, a.x < b.x, a.y == b.y);
}`,
  lessSigned64: `(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}`,
  shiftLeft64: `(a: vec2u, count: u32) -> vec2u {
  let n = count & 31;
  return select(vec2u(a.x << n, (a.y << n) | ((a.x >> 1) >> (31 - n))), vec2u(0, a.x << n), count > 31);
}`,
  shiftRightUnsigned64: `(a: vec2u, count: u32) -> vec2u {
  let n = count & 31;
  return select(vec2u((a.x >> n) | ((a.y << 1) << (31 - n)), a.y >> n), vec2u(a.y >> n, 0), count > 31);
}`,
  shiftRightSigned64: `(a: vec2u, count: u32) -> vec2u {
  let sign = vec2u(u32(i32(a.y) >> 31));
  return shiftRightUnsigned64(a ^ sign, count) ^ sign;
}`,
  leadingZeros64: `(a: vec2u) -> i32 {
  return i32(countLeadingZeros(select(a.y, a.x, a.y == 0))) + select(0, 32, a.y == 0);
}`,
  divideUnsigned64: `(a: vec2u, b: vec2u) -> vec2u {
  if ((a.y | b.y) == 0) { return vec2u(a.x / b.x, 0); }
  var rest = a;
  var quotient = vec2u();
  for (var bit = leadingZeros64(b) - leadingZeros64(a); bit >= 0; bit--) {
    let part = shiftLeft64(b, u32(bit));
    let fits = !lessUnsigned64(rest, part);
    rest = select(rest, subtract64(rest, part), fits);
    quotient = shiftLeft64(quotient, 1) | vec2u(u32(fits), 0);
  }
  return quotient;
}`,
  negateIf64: `(a: vec2u, sign: u32) -> vec2u {
  return select(a, subtract64(vec2u(), a), i32(sign) < 0);
}`,
  divideSigned64: `(a: vec2u, b: vec2u) -> vec2u {
  return negateIf64(divideUnsigned64(negateIf64(a, a.y), negateIf64(b, b.y)), a.y ^ b.y);
}`,
} as const;

export type WordFunction = keyof typeof wordFunctions;

/** The functions that `name` calls. */
export function calledBy(name: WordFunction): WordFunction[] {
  const names = Object.keys(wordFunctions) as WordFunction[];
  return names.filter((other) => wordFunctions[name].includes(`${other}(`));
}
