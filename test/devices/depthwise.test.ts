import assert from "node:assert/strict";
import test from "node:test";
import { elementCount } from "../../src/core/shape.ts";
import { CpuDevice } from "../../src/devices/cpu/device.ts";
import { conv2d } from "../../src/ops/index.ts";
import { eager, run, seeded, targets, tensor, valuesOf } from "../support.ts";

const range = (length) => Array.from({ length }, (_, at) => at);

for (const { name, toolchain } of targets) {
  test(`depthwise convolutions of small integers are exact on ${name}`, async () => {
    const context = eager(await CpuDevice.open({ toolchain }), "never");
    const { below, pick } = seeded(5);
    const drawn = (shape) => range(elementCount(shape)).map(() => below(9) - 4);
    for (let round = 0; round < 24; round++) {
      const [batch, channels, padding] = [pick([1, 2]), pick([8, 19, 64, 85]), below(3)];
      const [height, width] = round === 0 ? [5, 600] : [5 + below(15), 5 + below(9)];
      const [rows, columns, stride, dilation] = [3, 3, 2, 2].map((most) => 1 + below(most));
      const [imageShape, filterShape] = [
        [batch, height, width, channels],
        [rows, columns, 1, channels],
      ];
      const [image, filters] = [drawn(imageShape), drawn(filterShape)];
      const starts = (size, taps) =>
        range(size + 2 * padding - (taps - 1) * dilation)
          .filter((at) => at % stride === 0)
          .map((at) => at - padding);
      const cell = (item, y, x, channel) =>
        y < 0 || y >= height || x < 0 || x >= width
          ? 0
          : image[((item * height + y) * width + x) * channels + channel];
      const pixel = (item, top, left) =>
        range(channels).map((channel) =>
          range(rows * columns).reduce((sum, tap) => {
            const [down, along] = [Math.floor(tap / columns), tap % columns];
            const value = cell(item, top + down * dilation, left + along * dilation, channel);
            return sum + value * filters[tap * channels + channel];
          }, 0),
        );
      const expected = range(batch).flatMap((item) =>
        starts(height, rows).flatMap((top) =>
          starts(width, columns).flatMap((left) => pixel(item, top, left)),
        ),
      );
      const dtype = pick(["float32", "float32", "float64"]);
      const attrs = { strides: [stride], dilations: [dilation], padding, groups: channels };
      const [x, w] = [
        tensor(context, imageShape, image, dtype),
        tensor(context, filterShape, filters, dtype),
      ];
      const got = run(context, () => conv2d(x, w, attrs));
      assert.deepEqual(await valuesOf(context, got), expected, `round ${round}`);
    }
  });
}
