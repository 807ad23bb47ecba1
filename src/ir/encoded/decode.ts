/** Reads an encoded matrix with plain primitives: all of it, or only some rows or columns. */

import { bytesOf, type DType } from "../../core/dtype.ts";
import {
  codeShifts,
  type Encoding,
  panelColumns,
  type Quantization,
  sectionsOf,
  sidesOf,
  zeroOf,
} from "../../core/encoding.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import { decodingOp } from "../primitives.ts";
import { times } from "../sizes/arithmetic.ts";
import { numberOf } from "../sizes/guards.ts";
import { EncodedValue, type Value } from "../value.ts";

export const shiftsOf = (p: PrimitiveBuilder, shifts: readonly number[]): Value =>
  p.constant(HostTensor.of("uint32", [shifts.length], [...shifts]));

/** The lowest bits of each word, as a float. */
const floatIn = (p: PrimitiveBuilder, words: Value, dtype: Quantization["scale"]): Value =>
  dtype === "float32" ? p.map("fromFloat32", words) : words.cast("uint16").packedAs(dtype);

/** The code is in the lowest bits of its word. */
function dequantized(
  p: PrimitiveBuilder,
  format: Quantization,
  { word, scale, offset }: { word: Value; scale: Value; offset: () => Value },
): Value {
  const code = p.map("and", word, 2 ** format.bits - 1).cast("int32");
  const scaled = p.map("multiply", p.map("subtract", code, zeroOf(format)).cast("float32"), scale);
  return format.hasOffsets ? p.map("add", scaled, floatIn(p, offset(), "float32")) : scaled;
}

class Matrix {
  private readonly depth: number;

  constructor(
    private readonly p: PrimitiveBuilder,
    private readonly spec: KnownSpec,
    private readonly encoding: Encoding,
  ) {
    [this.depth] = sidesOf(spec.shape, encoding);
  }

  /** All the columns of `[panels, words, lanes, elements]`, padding included. */
  whole(panels: Value): Value {
    const { quantization, axis } = this.encoding;
    const [count, , lanes] = panels.dims;
    const columns = times(count, lanes);
    const shape = axis === 0 ? [this.depth, columns] : [columns, this.depth];
    if (!quantization)
      return panels.permute(axis === 0 ? [1, 3, 0, 2] : [0, 2, 1, 3]).reshape(shape);
    return this.rounded(this.blocks(panels, quantization).reshape(shape));
  }

  columns(buffer: Value, indices: Value): Value {
    const { p } = this;
    const [panels, words, , inWord] = buffer.shape;
    const column = indices.reshape([indices.size, 1]);
    const lane = p.map("and", column, panelColumns - 1);
    const start = p.map("add", p.map("multiply", p.map("subtract", column, lane), words), lane);
    const places = p.map("add", start, p.map("multiply", p.iota([1, words], 1), panelColumns));
    const flat = buffer.reshape([panels * words * panelColumns, inWord]);
    const taken = p.gather(flat, p.checkIndex(places, flat.dims[0], { wrap: false }), 0);
    return this.whole(taken.reshape([indices.size, words, 1, inWord]));
  }

  /** The same element of every column, for each index, as `[indices, columns]` with padding. */
  levels(buffer: Value, indices: Value, format: Quantization): Value {
    const { p } = this;
    const { offsets, codes, end } = sectionsOf(this.depth, format);
    const wordsOf = (start: number, item: Value, shifts: readonly number[]): Value => {
      const word = p.map("add", p.map("floorDivide", item, shifts.length), start);
      const taken = p.gather(buffer, p.checkIndex(word, end, { wrap: false }), 1);
      const place = p.checkIndex(p.map("and", item, shifts.length - 1), shifts.length, {
        wrap: false,
      });
      const shift = p.gather(shiftsOf(p, shifts), place, 0).reshape([indices.size, 1, 1, 1]);
      return p.map("shiftRight", taken.swapAxes(0, 1), shift);
    };
    const block = p.map("floorDivide", indices, format.block);
    const values = dequantized(p, format, {
      word: wordsOf(codes, indices, codeShifts[format.bits]),
      scale: floatIn(p, wordsOf(0, block, scaleShifts(format)), format.scale),
      offset: () => wordsOf(offsets, block, [0]),
    });
    return this.rounded(values.reshape([indices.size, times(buffer.dims[0], panelColumns)]));
  }

  /** The values, with their axes in the matrix's own order, so that one kernel writes it. */
  private blocks(panels: Value, format: Quantization): Value {
    const { p, depth } = this;
    const [count, , lanes] = panels.dims;
    const [{ offsets, codes, end }, blocks] = [sectionsOf(depth, format), depth / format.block];
    const order = this.encoding.axis === 0 ? [1, 2, 4, 0, 3] : [0, 3, 1, 2, 4];
    const inBlocks = (x: Value) =>
      x.reshape([count, blocks, numberOf(x.dims[1]) / blocks, lanes, 1]).permute(order);
    const shifts = shiftsOf(p, codeShifts[format.bits]);
    const scales = p
      .map("shiftRight", panels.slice(1, 0, offsets), shiftsOf(p, scaleShifts(format)))
      .swapAxes(2, 3)
      .reshape([count, offsets * scaleShifts(format).length, lanes]);
    return dequantized(p, format, {
      word: p.map(
        "shiftRight",
        inBlocks(panels.slice(1, codes, end - codes)),
        shifts.reshape([1, 1, 1, 1, shifts.size]).permute(order),
      ),
      scale: floatIn(p, inBlocks(scales.slice(1, 0, blocks)), format.scale),
      offset: () => inBlocks(panels.slice(1, offsets, blocks)),
    });
  }

  private rounded(values: Value): Value {
    return this.p.storedAs(values, this.spec.dtype);
  }
}

export const scaleShifts = ({ scale }: { scale: DType }): number[] =>
  bytesOf(scale) === 2 ? [0, 16] : [0];

/** The matrix that `buffer` encodes. Only what is used of it is ever computed. */
export function decoded(
  p: PrimitiveBuilder,
  buffer: Value,
  spec: KnownSpec,
  encoding: Encoding,
): Value {
  const { axis, quantization } = encoding;
  const [matrix, [, columns]] = [new Matrix(p, spec, encoding), sidesOf(spec.shape, encoding)];
  const { site } = p;
  p.site = { ...site, op: decodingOp };
  const dense = matrix.whole(buffer).slice(1 - axis, 0, columns);
  p.site = site;
  const value = new EncodedValue(p, dense, axis, {
    buffer,
    quantization,
    columns(indices) {
      const taken = matrix.columns(buffer, indices);
      return axis === 0 ? taken : taken.swapAxes(0, 1);
    },
    levels:
      quantization &&
      ((indices) => matrix.levels(buffer, indices, quantization).slice(1, 0, columns)),
  });
  if (!quantization) p.packed.set(value.node, value);
  return value.reshape(spec.shape);
}
