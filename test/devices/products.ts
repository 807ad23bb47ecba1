/** A plan of products with narrow, packed and quantised operands, and their exact results. */

import { makePlan } from "../../src/compiler/bind.ts";
import { finished } from "../../src/compiler/lower.ts";
import { HostTensor } from "../../src/core/host-tensor.ts";
import { cpuClaims } from "../../src/devices/cpu/claims.ts";
import { PrimitiveBuilder } from "../../src/ir/builder.ts";
import { decoded } from "../../src/ir/encoded/decode.ts";
import { encoded } from "../../src/ir/encoded/encode.ts";
import { seeded } from "../support.ts";

const ranges = { int8: [-128, 127], uint8: [0, 255] };

/** Whole numbers that no rounding changes: each block of 16 has the one that sets its scale to 1. */
const roundable = (random, extreme) => (along) =>
  along % 16 === 5 ? extreme : random.below(2 * Math.abs(extreme)) - Math.abs(extreme);

export function products(kinds = ["bfloat16", "bytes", "packed", "quantized"]) {
  const [p, random] = [new PrimitiveBuilder(cpuClaims), seeded(5)];
  const [outputs, expected, names] = [[], [], []];
  const small = (dtype) => {
    const [least, most] = ranges[dtype] ?? [-9, 9];
    return () => least + random.below(most - least + 1);
  };
  const add = (
    [m, k, n],
    left,
    right,
    { encoding, isTransposed, draws = [small(left), small(right)] },
  ) => {
    const [rows, columns] = [m, n].map((count, side) =>
      Array.from({ length: count }, () => Array.from({ length: k }, (_, at) => draws[side](at))),
    );
    const a = p.constant(HostTensor.of(left, [m, k], rows.flat()));
    const levels = columns[0].flatMap((_, at) => columns.map((column) => column[at]));
    const dense = isTransposed
      ? p.constant(HostTensor.of(right, [n, k], columns.flat())).swapAxes(0, 1)
      : p.constant(HostTensor.of(right, [k, n], levels));
    const spec = { dtype: right, shape: [k, n] };
    const b = encoding ? decoded(p, encoded(p, dense, encoding), spec, encoding) : dense;
    const dtype = left in ranges ? "int32" : "float32";
    outputs.push(p.matmul(a, b, dtype));
    const sums = rows.flatMap((row) =>
      columns.map((column) => row.reduce((sum, x, at) => sum + x * column[at], 0)),
    );
    expected.push(Buffer.from(HostTensor.of(dtype, [m, n], sums).bytes));
    names.push(`${[m, k, n]} ${left} ${right} ${JSON.stringify(encoding)} ${isTransposed}`);
  };
  const adders = {
    bfloat16() {
      add([45, 77, 53], "bfloat16", "bfloat16", {});
      add([9, 131, 70], "bfloat16", "bfloat16", { isTransposed: true });
      add([33, 2150, 17], "bfloat16", "bfloat16", { encoding: { axis: 0 } });
    },
    bytes() {
      add([37, 133, 35], "int8", "int8", {});
      add([10, 64, 19], "uint8", "int8", { isTransposed: true });
      add([11, 70, 9], "uint8", "uint8", {});
      add([1, 3, 70], "int8", "uint8", {});
    },
    packed() {
      for (const [m, right] of [
        [1, "float32"],
        [7, "float16"],
        [3, "bfloat16"],
        [13, "float32"],
        [13, "float16"],
      ])
        for (const size of [
          [m, 298, 83],
          [m, 2066, 16],
        ])
          add(size, "float32", right, { encoding: { axis: 0 } });
    },
    quantized() {
      for (const [m, bits, block] of [
        [1, 4, 32],
        [1, 8, 32],
        [2, 8, 16],
        [13, 4, 96],
        [13, 8, 32],
      ])
        add([m, 288, 53], "float32", "float32", {
          encoding: {
            axis: 0,
            quantization: { bits, block, scale: "bfloat16", hasOffsets: false },
          },
          draws: [roundable(random, 127), roundable(random, bits === 4 ? -8 : 127)],
        });
    },
  };
  for (const kind of kinds) adders[kind]();
  return { plan: makePlan(finished(p, outputs), { fuse: false }), expected, names };
}

/** The names of the products that are wrong in `results`, which has all of them in order. */
export function wrongIn(results, { expected, names }) {
  let end = 0;
  return names.filter((_, at) => {
    end += expected[at].length;
    return !results.subarray(end - expected[at].length, end).equals(expected[at]);
  });
}
