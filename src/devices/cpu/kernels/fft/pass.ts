/**
 * The routine `fourierPass`. Each lane has a transform of its own, so no stage shuffles anything.
 * An inverse transform is the forward one between two conjugations.
 *
 *     for (each vector of transforms) {
 *       scratch[i] = given[i];
 *       run the stages;
 *       result[k] = scratch[places[k]] * twiddle(k) * scale;
 *     }
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../../core/dtype.ts";
import { longestPass, type PassOptions } from "../../../../ir/fourier/passes.ts";
import { fineBits, laneRootCount, radicesOf } from "../../../../ir/fourier/tables.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { lanesFor } from "../fused.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";
import { Complex, splitRoot } from "./butterflies.ts";
import { type Memory, read, write } from "./lanes.ts";
import { radixSetFor, Signals, Stages } from "./stages.ts";

const firstCacheBytes = 24 << 10;

const names = [
  ...["givenLength", "staged", "kept", "sign", "chunk", "stageCount", "fineBits"],
  ...["signals", "tileSignals", "givenStride", "resultStride"],
] as const;

const buffers = [
  ...["given", "scale", "roots", "stages", "places", "splitRoots", "laneRoots", "result"],
] as const;

const layout = new Layout({
  sizes: names,
  buffers,
  cursors: ["firstSignal", "restIndex", "givenAt", "resultAt"],
});

interface Shape extends Pick<PassOptions, "paired" | "isHalf"> {
  readonly dtype: DType;
  readonly lanes: number;
  readonly givenParts: number;
  /** The axis whose transforms share a vector. */
  readonly across: "batch" | "rest" | "inner";
  readonly twiddles: boolean;
  readonly radixSet: readonly number[] | null;
}

class PassCode {
  private readonly args: Record<(typeof names)[number], Expr>;
  private readonly pointers: Record<(typeof buffers)[number], Pointer>;
  private readonly signals: Signals;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    const { dtype, lanes } = shape;
    this.args = layout.sizes(code);
    this.pointers = layout.pointers(code, {
      ...{ given: dtype, scale: dtype, roots: dtype, laneRoots: dtype, result: dtype },
      ...{ stages: "int32", places: "int32", splitRoots: "float64" },
    });
    this.signals = new Signals(code, code.scratch(0, dtype), lanes);
  }

  write(): void {
    const { code, args, pointers, signals } = this;
    const { lanes, across, givenParts, isHalf, radixSet } = this.shape;
    const spare = signals.plus(longestPass + lanes);
    const work = { ...args, ...pointers, radixSet, signals, spare, length: args.staged };
    layout.forEachTile(code, ({ firstSignal, restIndex, givenAt, resultAt }) => {
      const end = firstSignal.add(args.tileSignals).min(args.signals);
      code.for(firstSignal, end, lanes, (signal) => {
        const memory = (start: Pointer, own: Omit<Memory, "start" | "lanes" | "signals">) => ({
          ...own,
          start: start.plus(signal.mul(own.isRows ? own.stride : own.parts)),
          lanes,
          signals: end.sub(signal),
        });
        this.load(
          memory(pointers.given.plus(givenAt), {
            isRows: across === "batch",
            stride: args.givenStride,
            length: args.givenLength,
            parts: givenParts,
          }),
        );
        new Stages(code, work).write();
        this.store(
          memory(pointers.result.plus(resultAt), {
            isRows: across !== "inner",
            stride: args.resultStride,
            length: args.kept,
            parts: isHalf ? 1 : 2,
          }),
          across === "rest" ? signal : restIndex,
        );
      });
    });
  }

  private load(given: Memory): void {
    const { code, signals, shape } = this;
    const { staged, givenLength } = this.args;
    const sign = this.args.sign.to(shape.dtype);
    const zero = code.literal(0, shape);
    read(code, given, (at, [re, im]) => {
      if (shape.paired) signals.storePart(at, re);
      else signals.store(at, new Complex(re, im?.mul(sign) ?? zero));
    });
    if (!shape.isHalf) return;
    const keepReal = (at: Expr) => signals.store(at, new Complex(signals.load(at).re, zero));
    keepReal(code.index(0));
    code.if(staged.and(1).eq(0), () => keepReal(staged.shr(1)));
    code.for(givenLength, staged, 1, (at) =>
      signals.store(at, signals.load(staged.sub(at)).conjugate()),
    );
  }

  private store(result: Memory, restIndex: Expr): void {
    const { dtype, paired, twiddles } = this.shape;
    const scale = this.pointers.scale.load(0).mul(paired ? 0.5 : 1);
    const scales = [scale, scale.mul(this.args.sign.to(dtype))].slice(0, result.parts);
    write(this.code, result, (k) => {
      const plain = paired ? this.unpaired(k) : this.transformed(k);
      const { re, im } = twiddles ? plain.mul(this.twiddle(k, restIndex)) : plain;
      // Adding 0 keeps the conjugation from making negative zeros.
      return scales.map((factor, part) => [re, im][part].mulAdd(factor, 0));
    });
  }

  private transformed(k: Expr): Complex {
    return this.signals.load(this.pointers.places.load(k).to("int64"));
  }

  /** Twice result `k`. The even elements' transform is the Hermitian part, and the odd ones' the rest. */
  private unpaired(k: Expr): Complex {
    const { staged } = this.args;
    const [own, other] = [k, staged.sub(k)].map((at) =>
      this.transformed(at.lt(staged).select(at, 0)),
    );
    const [evens, odds] = [own.add(other.conjugate()), own.sub(other.conjugate()).turned()];
    return evens.add(odds.mul(Complex.load(this.pointers.roots, k)));
  }

  private twiddle(k: Expr, restIndex: Expr): Complex {
    const { dtype, lanes, across } = this.shape;
    const { splitRoots, laneRoots } = this.pointers;
    const first = splitRoot(splitRoots, this.args.fineBits, k.mul(restIndex)).each((part) =>
      part.to(dtype),
    );
    if (across !== "rest") return first;
    const row = laneRoots.plus(k.mul(2 * laneRootCount));
    return new Complex(row.load(0, lanes), row.load(laneRootCount, lanes)).mul(first);
  }
}

export function passStep(node: PrimitiveNode, options: PassOptions, context: StepContext): Step {
  const { length, kept, inverse, paired, isHalf } = options;
  const { dtype } = node;
  const [batch, givenLength, rest, inner, givenParts] = node.operands[0].view.shape;
  const lanes = lanesFor([dtype], context.target);
  const across = inner > 1 ? "inner" : rest > 1 ? "rest" : "batch";
  const staged = paired ? length / 2 : length;
  const radices = radicesOf(staged);
  const [twiddles, radixSet] = [rest > 1, radixSetFor(radices)];
  const shape: Shape = { dtype, lanes, givenParts, across, twiddles, radixSet, paired, isHalf };

  const fits = (elements: number) => elements * 2 * lanes * bytesOf(dtype) <= firstCacheBytes;
  const chunk = radices.reduce((block, radix) => (fits(block) ? block : block / radix), staged);

  const [givenColumns, resultColumns] = [inner * givenParts, inner * (isHalf ? 1 : 2)];
  const [givenSlab, resultSlab] = [givenLength * rest * givenColumns, node.count / batch];
  const signals = { batch, rest, inner }[across];
  const vectors = (batch * rest * inner * Math.ceil(signals / lanes)) / signals;
  const tileSignals = lanes * Math.min(4, Math.ceil(vectors / (8 * context.threads)));
  const [given, scale, roots, stages, places, splitRoots, laneRoots, result] = placesOf(
    node,
    context,
  );
  const launch = layout.write({
    sizes: {
      ...{ givenLength, staged, kept, chunk, signals, tileSignals },
      sign: inverse ? -1 : 1,
      stageCount: radices.length,
      fineBits: fineBits(length * rest),
      givenStride: across === "batch" ? givenSlab : rest * givenColumns,
      resultStride: across === "inner" ? resultColumns : kept * resultColumns,
    },
    places: { given, scale, roots, stages, places, splitRoots, laneRoots, result },
    grid: [
      tiled({ extent: signals, size: tileSignals, strides: { firstSignal: 1 } }),
      tiled({
        extent: across === "rest" ? 1 : rest,
        strides: { restIndex: 1, givenAt: givenColumns, resultAt: kept * resultColumns },
      }),
      tiled({
        extent: across === "batch" ? 1 : batch,
        strides: { givenAt: givenSlab, resultAt: resultSlab },
      }),
    ],
  });
  const stageNs = radices.reduce((sum, radix) => sum + Math.max(1.5, radix / 3), 0);
  return {
    ...launch,
    source: routine(`fourierPass ${JSON.stringify(shape)}`, (code) =>
      new PassCode(code, shape).write(),
    ),
    nanoseconds: vectors * staged * (6 + stageNs),
  };
}
