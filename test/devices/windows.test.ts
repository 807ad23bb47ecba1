import assert from "node:assert/strict";
import test from "node:test";
import { Tape } from "../../src/autodiff/tape.ts";
import { TapeContext } from "../../src/autodiff/tape-context.ts";
import { elementCount } from "../../src/core/shape.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { conv2d, maxPool2d } from "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const range = (length) => Array.from({ length }, (_, at) => at);

/** For each position, the number of the cell that each tap reaches, or null in the padding. */
function windowsOf([batch, height, width], [rows, columns], { strides, dilations = [1], padding }) {
  const along = (size, taps) =>
    range(size + 2 * padding - (taps - 1) * dilations[0])
      .filter((at) => at % strides[0] === 0)
      .map((start) => range(taps).map((tap) => start - padding + tap * dilations[0]));
  const cell = (item, y, x) =>
    y < 0 || y >= height || x < 0 || x >= width ? null : (item * height + y) * width + x;
  return range(batch).flatMap((item) =>
    along(height, rows).flatMap((ys) =>
      along(width, columns).map((xs) => ys.flatMap((y) => xs.map((x) => cell(item, y, x)))),
    ),
  );
}

/** The op's values, and then its gradient for each input. Each input is a shape and its values. */
async function differentiated(context, dtype, op, inputs, upstream) {
  const [sources, tape] = [inputs.map((x) => tensor(context, ...x, dtype)), new Tape()];
  for (const source of sources) tape.watch(source);
  const output = run(new TapeContext(context, tape), () => op(...sources));
  const outputGradients = [tensor(context, output.shape, upstream, dtype)];
  const gradients = tape.gradient(context, { targets: [output], sources, outputGradients });
  const results = [];
  // Adding 0 turns -0 into 0.
  for (const x of [output, ...gradients])
    results.push((await valuesOf(context, x)).map((v) => v + 0));
  return results;
}

/** Groups, and the inputs and outputs of each. */
const groupings = [
  [85, 1, 1, "float32"],
  [19, 1, 1, "float64"],
  [9, 2, 3, "float32"],
  [3, 7, 7, "float32"],
];

for (const { name, toolchain } of targets) {
  const opened = async () => eager(await CpuDevice.open({ toolchain }), "never");
  const { below, pick } = seeded(5);
  const drawn = (count) => range(count).map(() => below(9) - 4);
  const imageOf = (round, channels) =>
    round === 0 ? [1, 5, 600, channels] : [pick([1, 2]), 5 + below(15), 5 + below(15), channels];

  test(`grouped convolutions of small integers, and their gradients, are exact on ${name}`, async () => {
    const context = await opened();
    for (let round = 0; round < 16; round++) {
      const [groups, inputs, outputs, dtype] = groupings[round % groupings.length];
      const [rows, columns, dilation] = [3, 3, 2].map((most) => 1 + below(most));
      // Other strides turn the gradient into groups of other sizes, each a kernel to compile.
      const stride = inputs === 1 && Math.min(rows, columns) === 3 ? 2 : 1;
      const attrs = { strides: [stride], dilations: [dilation], padding: below(3), groups };
      const shapes = [imageOf(round, groups * inputs), [rows, columns, inputs, groups * outputs]];
      const [image, filters] = shapes.map((shape) => drawn(elementCount(shape)));
      const windows = windowsOf(...shapes, attrs);
      const upstream = drawn(windows.length * groups * outputs);
      const expected = [upstream, image, filters].map((x) => x.map(() => 0));
      for (const y of upstream.keys()) {
        const output = y % (groups * outputs);
        for (const [tap, cell] of windows[Math.floor(y / groups / outputs)].entries()) {
          for (const input of cell === null ? [] : range(inputs)) {
            const x = (cell * groups + Math.floor(output / outputs)) * inputs + input;
            const w = (tap * inputs + input) * groups * outputs + output;
            expected[0][y] += image[x] * filters[w];
            expected[1][x] += upstream[y] * filters[w];
            expected[2][w] += upstream[y] * image[x];
          }
        }
      }
      const operands = [image, filters].map((values, at) => [shapes[at], values]);
      const got = await differentiated(
        context,
        dtype,
        (x, w) => conv2d(x, w, attrs),
        operands,
        upstream,
      );
      assert.deepEqual(got, expected, `round ${round}`);
    }
  });

  test(`max pooling's gradient goes to each first greatest cell or first NaN on ${name}`, async () => {
    const context = await opened();
    for (let round = 0; round < 12; round++) {
      const [channels, dtype] = round % 3 === 2 ? [3, "float64"] : [85, "float32"];
      const attrs = {
        window: [2 + below(2), 2 + below(2)],
        strides: [1 + below(4)],
        padding: below(2),
      };
      const shape = imageOf(round, channels);
      const image = drawn(elementCount(shape)).map((x) => (below(40) === 0 ? Number.NaN : x));
      const windows = windowsOf(shape, attrs.window, attrs);
      const upstream = drawn(windows.length * channels);
      const gradient = image.map(() => 0);
      const greatest = upstream.map((slope, y) => {
        const cells = windows[Math.floor(y / channels)].filter((cell) => cell !== null);
        const places = cells.map((cell) => cell * channels + (y % channels));
        const best = Math.max(...places.map((x) => image[x]));
        gradient[places.find((x) => Object.is(image[x], best))] += slope;
        return best;
      });
      const got = await differentiated(
        context,
        dtype,
        (x) => maxPool2d(x, attrs),
        [[shape, image]],
        upstream,
      );
      assert.deepEqual(got, [greatest, gradient], `round ${round}`);
    }
  });
}
