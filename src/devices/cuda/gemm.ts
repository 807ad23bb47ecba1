/** Finds the matmuls that cuBLAS can do. The rest, convolutions among them, use the tiled kernel. */

import { toBfloat16, toFloat16 } from "../../compiler/maths/half.ts";
import { bytesOf, type DType, type HalfDType } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import type { Operand, PrimitiveNode } from "../../ir/primitives.ts";
import { productOf } from "../../ir/product.ts";
import { denseView } from "../../ir/view.ts";
import {
  type BufferRef,
  type Dispatch,
  type DispatchContext,
  perElement,
  written,
} from "../gpu/dispatch.ts";

export interface Matrix {
  readonly place: BufferRef;
  /** Whether its columns, and not its rows, are dense. */
  readonly transposed: boolean;
  /** Elements from one dense row or column to the next. */
  readonly pitch: number;
  /** Elements from one item of the batch to the next. */
  readonly step: number;
}

/** `batch` products of row-major `[m, k]` and `[k, n]`. */
export interface Gemm {
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly batch: number;
  readonly operandDType: DType;
  readonly matrices: readonly [a: Matrix, b: Matrix, c: Matrix];
}

/** cuBLAS walks one batch axis, and any others take a call for each position. */
const mostCalls = 64;
const largestSize = 2 ** 31 - 1;

function layoutOf(rows: number, columns: number, [down, across]: readonly number[]) {
  const dense = (length: number, along: number, lines: number, between: number) => {
    const pitch = lines === 1 ? length : between;
    return (along === 1 || length === 1) && pitch >= length && pitch <= largestSize ? pitch : 0;
  };
  const [byRows, byColumns] = [
    dense(columns, across, rows, down),
    dense(rows, down, columns, across),
  ];
  return byRows || byColumns ? { transposed: !byRows, pitch: byRows || byColumns } : null;
}

interface BatchAxis {
  readonly size: number;
  /** Of A, B and C. */
  readonly steps: readonly number[];
}

/** Joined where they can be, and longest first. */
function batchAxes(batch: readonly number[], strides: readonly (readonly number[])[]): BatchAxis[] {
  const axes: BatchAxis[] = [];
  for (const [at, size] of batch.entries()) {
    if (size === 1) continue;
    const steps = strides.map((each) => each[at]);
    const joins = axes.at(-1)?.steps.every((outer, of) => outer === steps[of] * size);
    axes.push({ size: size * (joins ? (axes.pop() as BatchAxis).size : 1), steps });
  }
  return axes.sort((a, b) => b.size - a.size);
}

/** Before compute capability 8.0, cuBLAS has no bfloat16, so those operands stay widened. */
function halfSource({ node: { primitive } }: Operand, capability: string): HalfDType | null {
  if (primitive.kind !== "map") return null;
  if (primitive.fn === "fromFloat16") return "float16";
  return primitive.fn === "fromBfloat16" && Number(capability) >= 8 ? "bfloat16" : null;
}

const advanced = (place: BufferRef, elements: number): BufferRef => ({
  ...place,
  offset: place.offset + elements * bytesOf(place.dtype),
});

/** Lowering has widened half floats. Packing them again loses nothing, and suits tensor cores. */
function packed(
  { node, view }: Operand,
  half: HalfDType,
  context: DispatchContext,
): [Dispatch, BufferRef] {
  const bits = context.scratch(node.count, "uint16");
  const places = { from: context.read({ node, view: denseView([node.count]) }), to: written(bits) };
  const pack = half === "float16" ? toFloat16 : toBfloat16;
  const work = { name: `pack ${half}`, sizes: {}, places };
  return [
    perElement(context.target, node.count, work, (at, _, { from, to }) =>
      to.store(at, pack(from.load(at))),
    ),
    advanced(bits, view.offset),
  ];
}

/** The steps that fill the node's buffer, or null if cuBLAS cannot. */
export function gemmSteps(
  node: PrimitiveNode,
  context: DispatchContext,
  capability: string,
): (Dispatch | Gemm)[] | null {
  const { batch, m, n, k, rows, depth } = productOf(node);
  const [a, b] = node.operands;
  if (node.dtype !== "float32" && node.dtype !== "float64") return null;
  if (rows.shape.length > 1 || depth.shape.length > 1 || node.count === 0) return null;
  const left = layoutOf(m, k, [rows.strides[0], depth.strides[0]]);
  const right = layoutOf(k, n, b.view.strides.slice(-2));
  const strides = [a.view, b.view, denseView([...batch, m, n])].map((view) => view.strides);
  const [walked = { size: 1, steps: [0, 0, 0] }, ...looped] = batchAxes(batch, strides);
  if (!left || !right || Math.max(m, n, k, walked.size) > largestSize) return null;
  if (walked.steps.some((step) => step < 0)) return null;
  if (elementCount(looped.map(({ size }) => size)) > mostCalls) return null;

  const half =
    halfSource(a, capability) === halfSource(b, capability) ? halfSource(a, capability) : null;
  const packs = half ? [a, b].map((operand) => packed(operand, half, context)) : [];
  const operands = [a, b].map((operand, at) => packs[at]?.[1] ?? context.read(operand));
  const starts = looped.reduce(
    (outer, { size, steps }) =>
      outer.flatMap((places) =>
        Array.from({ length: size }, (_, at) =>
          places.map((place, of) => advanced(place, at * steps[of])),
        ),
      ),
    [[...operands, context.write(node)]],
  );
  const calls = starts.map((places): Gemm => {
    const [ofA, ofB, ofC] = [left, right, { transposed: false, pitch: n }].map((layout, of) => ({
      ...layout,
      place: places[of],
      step: walked.steps[of],
    }));
    const operandDType = half ?? node.dtype;
    return { m, n, k, batch: walked.size, operandDType, matrices: [ofA, ofB, ofC] };
  });
  return [...packs.map(([dispatch]) => dispatch), ...calls];
}
