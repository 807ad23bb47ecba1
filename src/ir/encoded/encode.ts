/** Packs or quantises a matrix with plain primitives. `core/encoding.ts` has the layout. */

import type { HalfDType } from "../../core/dtype.ts";
import {
  bufferSpec,
  codeShifts,
  type Encoding,
  panelColumns,
  type Quantization,
  sidesOf,
  zeroOf,
} from "../../core/encoding.ts";
import { halfFormats } from "../../core/half.ts";
import { formatSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import type { Value } from "../value.ts";
import { denseView, sliceView } from "../view.ts";
import { scaleShifts, shiftsOf } from "./decode.ts";

/** A buffer whose columns are the sections, one after another. Each is `[words, columns, elements]`. */
function inPanels(
  p: PrimitiveBuilder,
  sections: readonly Value[],
  shape: readonly number[],
): Value {
  const [, columns, inWord] = sections[0].shape;
  const [whole, rest] = [Math.floor(columns / panelColumns), columns % panelColumns];
  let start = 0;
  const parts = sections.flatMap((section) => {
    const [words] = section.shape;
    const place = sliceView(denseView(shape), 1, start, words);
    start += words;
    const part = (first: number, panels: number, lanes: number) => ({
      value: section
        .slice(1, first * panelColumns, panels * lanes)
        .reshape([words, panels, lanes, inWord])
        .swapAxes(0, 1),
      place: sliceView(sliceView(place, 0, first, panels), 2, 0, lanes),
    });
    return [part(0, whole, panelColumns), part(whole, 1, rest)];
  });
  return p.assemble({ dtype: sections[0].dtype, shape }, parts);
}

/** Joins each few rows of uint32 `[rows, columns]` in one row of words. */
function joined(p: PrimitiveBuilder, fields: Value, shifts: readonly number[]): Value {
  const [rows, columns] = fields.shape;
  const words = Math.ceil(rows / shifts.length);
  const shape = [words * shifts.length, columns];
  const place = sliceView(denseView(shape), 0, 0, rows);
  const padded =
    rows === shape[0] ? fields : p.assemble({ dtype: "uint32", shape }, [{ value: fields, place }]);
  const shifted = p.map(
    "shiftLeft",
    padded.reshape([words, shifts.length, columns]),
    shiftsOf(p, shifts).reshape([shifts.length, 1]),
  );
  return p.reduce("add", shifted, [1]).reshape([words, columns, 1]);
}

/**
 * 8 bits are symmetric. With 4, the element of greatest size gets the code -8, which has no twin
 * on the other side, so that all sixteen are used.
 */
function scalesFor(p: PrimitiveBuilder, least: Value, greatest: Value, bits: number): Value {
  const size = p.map("maximum", p.map("negate", least), greatest);
  if (bits === 8) return p.map("divide", size, 127);
  return p.map("divide", p.map("select", p.map("less", greatest, size), least, greatest), -8);
}

function greatestOf(half: HalfDType | null): number {
  const { fractionBits, bias } = half ? halfFormats[half] : { fractionBits: 23, bias: 127 };
  return (2 - 2 ** -fractionBits) * 2 ** bias;
}

function quantized(p: PrimitiveBuilder, x: Value, format: Quantization, name: string): Value[] {
  const [depth, columns] = x.shape;
  const blocks = p.storedAs(x, "float32").reshape([depth / format.block, format.block, columns]);
  const [least, greatest] = (["minimum", "maximum"] as const).map((fn) =>
    p.reduce(fn, blocks, [1]),
  );
  const exact = scalesFor(p, least, greatest, format.bits);
  p.refuse(
    p.map("not", p.map("less", p.map("abs", exact), Infinity)),
    invalid(`${name} holds NaN or infinity, which no code stands for`),
  );
  // Codes follow from the scale as it is stored.
  const scale = exact.cast(format.scale);
  const ratio = p.map("divide", blocks, p.map("select", p.map("equal", scale, 0), 1, scale));
  // A scale that was rounded up must not take a value past the greatest float.
  const most = p.map("floor", p.map("divide", greatestOf(x.packed), p.map("abs", scale)));
  const steps = p.map(
    "maximum",
    p.map("minimum", p.map("round", ratio), most),
    p.map("negate", most),
  );
  const shifted = p.map("add", steps, zeroOf(format));
  const codes = p.map("minimum", p.map("maximum", shifted, 0), 2 ** format.bits - 1);
  const asWords = (fields: Value, rows: number) => fields.cast("uint32").reshape([rows, columns]);
  return [
    joined(p, asWords(scale.packedAs(null), depth / format.block), scaleShifts(format)),
    joined(p, asWords(codes.cast("int32"), depth), codeShifts[format.bits]),
  ];
}

/** The buffer that holds `x`. It quantises only with 16-bit scales and no offsets. */
export function encoded(p: PrimitiveBuilder, x: Value, encoding: Encoding): Value {
  const spec = { dtype: x.storedDType, shape: x.shape };
  const { shape } = bufferSpec(spec, encoding);
  const matrix = encoding.axis === 0 ? x.reshape(sidesOf(x.shape, encoding)) : x.swapAxes(0, 1);
  if (encoding.quantization)
    return inPanels(p, quantized(p, matrix, encoding.quantization, formatSpec(spec)), shape);
  const words = matrix.packedAs(null).reshape([shape[1], shape[3], matrix.shape[1]]);
  return inPanels(p, [words.swapAxes(1, 2)], shape).packedAs(x.packed);
}
