import assert from "node:assert/strict";
import test from "node:test";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import * as ops from "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const formats = {
  float32: { round: Math.fround, fractionBits: 23, leastExponent: -126, greatestExponent: 127 },
  float64: { round: Number, fractionBits: 52, leastExponent: -1022, greatestExponent: 1023 },
};

const functions =
  "sqrt exp expm1 log log1p log2 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split(
    " ",
  );

function samples({ round, fractionBits, leastExponent, greatestExponent }) {
  const { uniform, pick } = seeded(1);
  const between = (low, high) => low + uniform() * (high - low);
  const kinds = [
    () => 2 ** between(leastExponent - fractionBits, greatestExponent + 1),
    () => between(0, 2),
    () => between(0, 20),
    () => between(0, greatestExponent * 0.85),
  ];
  return Array.from({ length: 20_000 }, () => round(pick([1, -1]) * pick(kinds)()));
}

function ulps(got, exact, { round, fractionBits, leastExponent }) {
  if (Object.is(got, round(exact))) return 0;
  const exponent = Math.max(leastExponent, Math.floor(Math.log2(Math.abs(exact))));
  return Math.abs(got - exact) / 2 ** (exponent - fractionBits);
}

for (const { name, toolchain } of targets) {
  test(`maths functions are within 4 ulp of V8's on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }), "always");
    for (const [dtype, format] of Object.entries(formats)) {
      const xs = samples(format);
      const x = tensor(context, [xs.length], xs, dtype);
      const results = functions.map((fn) => [fn, run(context, () => ops[fn](x))]);
      for (const [fn, result] of results) {
        (await valuesOf(context, result)).forEach((got, index) => {
          const error = ulps(got, Math[fn](xs[index]), format);
          if (!(error <= 4))
            assert.fail(`${dtype} ${fn}(${xs[index]}) = ${got}, off by ${error} ulp`);
        });
      }
    }
  });
}
