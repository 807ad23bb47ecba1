/** Constants, ranges and random draws. */

import { createHash } from "node:crypto";
import { type DType, isInteger, widened } from "../../../core/dtype.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import {
  type Importers,
  ignored,
  maybe,
  maybeDType,
  number,
  numbers,
  op,
  type Site,
  tensor,
} from "../record.ts";
import {
  along,
  broadcast,
  dimsOf,
  numbersIn,
  onlyNumberIn,
  range,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sizesIn,
  withSizes,
} from "../sizes.ts";
import { type Size, Small } from "../small.ts";

/** Each node has a stream of its own within the call's key or, with a seed, the same on every call. */
function stateFor(key: Tensor, { node, seed }: Site & { seed: number | null }): Tensor {
  const digest = createHash("sha256")
    .update(`${seed ?? node.output[0]}`)
    .digest();
  const own = Small.of("uint64", [1], [digest.readBigUInt64LE()]);
  return ops.concat([
    seed === null ? ops.bitwiseXor(key, own) : own,
    new Small("uint64", [1], [0]),
  ]);
}

const seeded = { seed: maybe(number), dtype: maybeDType };

const draw = (
  name: string,
  state: Tensor,
  parameters: readonly number[],
  shape: readonly Size[],
  dtype: DType,
): Tensor =>
  withSizes(name, [state, ...parameters], (mark) => ({ shape: shape.map(mark), dtype }))[0];

function drawing<K extends string>(
  name: string,
  kind: string,
  defaults: Record<K, number>,
): Importers {
  const schema = { ...seeded, ...(defaults as object) };
  const parameters = (attrs: object) =>
    Object.keys(defaults).map((key) => (attrs as Record<string, number>)[key]);
  return {
    [name]: op(
      1,
      { ...schema, shape: numbers },
      ([key], attrs) =>
        draw(kind, stateFor(key, attrs), parameters(attrs), attrs.shape, attrs.dtype ?? "float32"),
      { draws: true },
    ),
    [`${name}Like`]: op(
      2,
      schema,
      ([key, x], attrs) =>
        draw(kind, stateFor(key, attrs), parameters(attrs), dimsOf(x), attrs.dtype ?? x.dtype),
      { draws: true },
    ),
  };
}

export const creation: Importers = {
  Constant: op(
    0,
    {
      value_int: maybe(number),
      value_ints: maybe(numbers),
      value_float: maybe(number),
      value_floats: maybe(numbers),
    },
    (_, { node, value_int, value_ints, value_float, value_floats }) => {
      // The attributes as they were written have all 64 bits.
      const [written] = node.attribute;
      if (value_int !== null) return Small.of("int64", [], [written.i]);
      if (value_ints) return Small.of("int64", [value_ints.length], written.ints);
      if (value_float !== null) return Small.of("float32", [], [value_float]);
      if (value_floats) return Small.of("float32", [value_floats.length], value_floats);
      throw invalid("needs a value");
    },
  ),
  ConstantOfShape: op(1, { value: maybe(tensor) }, ([shape], { value }) =>
    broadcast(
      value ? reshaped(Small.from(value), []) : new Small("float32", [], [0]),
      sizesIn(shape),
    ),
  ),
  Range: op(3, { stash_type: ignored }, ([start, limit, delta]) => {
    const [{ dtype }, step] = [start, onlyNumberIn(delta)];
    if (isInteger(dtype))
      return ops.castTo(range(sizesIn(start)[0], sizesIn(limit)[0], step), dtype);
    const [from, to, by] = [start, limit, delta].map((x) => reshaped(ops.castTo(x, "float64"), []));
    const [count] = sizesIn(ops.castTo(ops.ceil(ops.divide(ops.subtract(to, from), by)), "int64"));
    const steps = ops.castTo(range(0, count), widened(dtype));
    return ops.castTo(ops.add(ops.multiply(steps, step), start), dtype);
  }),
  EyeLike: op(1, { dtype: maybeDType, k: 0 }, ([x], { dtype, k }) =>
    withSizes("eye", [], (mark) => ({
      n_rows: mark(sizeOf(x, 0)),
      n_cols: mark(sizeOf(x, 1)),
      k,
      dtype: dtype ?? x.dtype,
    })),
  ),
  OneHot: op(
    3,
    { axis: -1 },
    ([given, depth, values], { axis }) => {
      const [count] = isInteger(depth.dtype) ? sizesIn(depth) : numbersIn(depth).map(Math.trunc);
      const indices = ops.expandDims(ops.castTo(given, "int64"), { axis: [axis] });
      const wrapped = ops.where(ops.less(indices, 0n), ops.add(indices, scalarOf(count)), indices);
      const rank = rankOf(indices);
      const [off, on] = ops.unstack(reshaped(values, [2]));
      return ops.where(
        ops.equal(wrapped, along(range(0, count), (axis + rank) % rank, rank)),
        on,
        off,
      );
    },
    { fixed: [1, 2] },
  ),
  ...drawing("RandomUniform", "random_uniform", { low: 0, high: 1 }),
  ...drawing("RandomNormal", "random_normal", { mean: 0, scale: 1 }),
  Bernoulli: op(
    2,
    seeded,
    ([key, chances], attrs) => {
      const drawn = draw(
        "random_uniform",
        stateFor(key, attrs),
        [0, 1],
        dimsOf(chances),
        widened(chances.dtype),
      );
      return ops.castTo(ops.less(drawn, chances), attrs.dtype ?? chances.dtype);
    },
    { draws: true },
  ),
  Multinomial: op(
    2,
    { ...seeded, sample_size: 1 },
    ([key, logits], attrs) => {
      const rows = broadcast(
        ops.expandDims(logits, { axis: [1] }),
        dimsOf(logits).toSpliced(1, 0, attrs.sample_size),
      );
      return ops.castTo(
        ops.randomCategorical(stateFor(key, attrs), rows)[0],
        attrs.dtype ?? "int32",
      );
    },
    { draws: true },
  ),
};
