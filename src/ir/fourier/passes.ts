/**
 * A transform as a few passes over memory, each of which does many short transforms in cache. Values
 * here are dense, and their last axis holds a number's parts: two, or one if it is real.
 */

import { isComplex } from "../../core/dtype.ts";
import { allAxes, elementCount } from "../../core/shape.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import { resized } from "../resize.ts";
import type { Value } from "../value.ts";
import { type Dft, halfOf } from "./dft.ts";
import { convolutionLength, largestPrimeRadix } from "./matrices.ts";
import * as tables from "./tables.ts";

/**
 * The routine `fourierPass` transforms `[batch, length, rest, inner, parts]` along `length`, and
 * gives the first results as `[batch, rest, kept, inner, parts]`. Result `k` of transform `j` of the
 * `rest` is multiplied by the root of `k * j` in `length * rest`, which leaves transforms along `rest`
 * to be done. `pass` lists the tables that follow the data.
 */
export type PassOptions = Readonly<{
  length: number;
  kept: number;
  inverse: boolean;
  /** The real elements go two to a complex one, through a transform of half the length. */
  paired: boolean;
  /** It is given half of a Hermitian signal, and its result is real. */
  isHalf: boolean;
}>;

/** The routine `chirp` gives the roots of `min(i, count - i) ^ 2` in `period`, or their conjugates. */
export type ChirpOptions = Readonly<{ count: number; period: number; inverse: boolean }>;

/** A vector of transforms of this length stays in a core's second cache. */
export const longestPass = 2048;

/** Fewer transforms side by side would leave most lanes idle. */
const fewColumns = 4;

type Job = Omit<Dft, "axis">;

const isSmooth = (length: number): boolean =>
  tables.radicesOf(length).every((radix) => radix <= largestPrimeRadix);

export const fitsOnePass = (length: number): boolean => length <= longestPass && isSmooth(length);

/** It shares the length evenly between the fewest passes, and fills whole vectors if it can. */
function firstFactor(length: number): number {
  const even = length ** (1 / Math.ceil(Math.log2(length) / Math.log2(longestPass)));
  const waste = (count: number) => (Math.ceil(count / 16) * 16) / count;
  const cost = (factor: number) =>
    waste(factor) + waste(length / factor) + Math.abs(Math.log2(factor / even)) / 16;
  return allAxes(longestPass + 1)
    .filter((factor) => factor > 1 && length % factor === 0)
    .reduce((best, factor) => (cost(factor) < cost(best) ? factor : best));
}

function pass(p: PrimitiveBuilder, x: Value, job: Job): Value {
  const { length, kept, isHalf } = job;
  const [batch, , rest, inner, parts] = x.shape;
  const dtype = x.dtype as tables.Real;
  const paired = parts === 1 && rest === 1 && length % 2 === 0 && kept <= halfOf(length);
  const staged = paired ? length / 2 : length;
  const unused = p.full([], 0, dtype);
  const operands = [
    x,
    p.full([], 1 / job.divisor, dtype),
    tables.roots(p, dtype, length),
    staged > 1 ? tables.stages(p, staged, length) : unused,
    tables.resultPlaces(p, staged),
    rest > 1 ? tables.splitRoots(p, length * rest) : unused,
    rest > 1 && inner === 1 ? tables.laneRoots(p, dtype, length, length * rest) : unused,
  ];
  const options: PassOptions = { length, kept, inverse: job.sign > 0, paired, isHalf };
  const shape = [batch, rest, kept, inner, isHalf ? 1 : 2];
  return p.routine({ kind: "claimed", routine: "fourierPass", options }, operands, {
    dtype,
    shape,
  });
}

/** Cooley and Tukey's algorithm on `[batch, length, inner, parts]`. It may give more than is kept. */
function inPasses(p: PrimitiveBuilder, x: Value, job: Job): Value {
  const [batch, given, inner, parts] = x.shape;
  if (job.length <= longestPass) {
    const result = pass(p, x.reshape([batch, given, 1, inner, parts]), job);
    return result.reshape(result.shape.toSpliced(1, 1));
  }
  const length = firstFactor(job.length);
  const [rest, kept] = [job.length / length, Math.ceil(job.kept / length)];
  const first = { ...job, length, kept: length, divisor: 1 };
  const turned = pass(p, x.reshape([batch, length, rest, inner, parts]), first);
  const columns = turned.reshape([batch, rest, length * inner, 2]);
  const result = inPasses(p, columns, { ...job, length: rest, kept });
  return result.reshape([batch, result.shape[1] * length, inner, 2]);
}

/** Bluestein's algorithm on `[batch, length, 1, 2]`: a convolution with a chirp. */
function byConvolution(p: PrimitiveBuilder, x: Value, job: Job): Value {
  const { dtype } = x;
  const [batch] = x.shape;
  const [count, period] = [convolutionLength(job.length), 2 * job.length];
  const powers = tables.splitRoots(p, period);
  const chirp = (length: number, inverse: boolean) => {
    const options: ChirpOptions = { count, period, inverse };
    const spec = { dtype, shape: [1, length, 1, 2] };
    return p.routine({ kind: "claimed", routine: "chirp", options }, [powers], spec);
  };
  // The routine `modulate` multiplies each row by the weights, and cuts it or pads it with zeros.
  const modulated = (rows: Value, weights: Value, length: number) => {
    const spec = { dtype, shape: [batch, length, 1, 2] };
    return p.routine({ kind: "claimed", routine: "modulate", options: {} }, [rows, weights], spec);
  };
  const forward: Job = { length: count, kept: count, sign: -1, divisor: 1, isHalf: false };
  const weights = chirp(job.length, job.sign > 0);
  const filter = inPasses(p, chirp(count, job.sign < 0), { ...forward, divisor: count });
  const signal = inPasses(p, modulated(x, weights, count), forward);
  const back: Job = { ...job, length: count, sign: 1 };
  return modulated(inPasses(p, modulated(signal, filter, count), back), weights, job.kept);
}

export function byRoutines(p: PrimitiveBuilder, x: Value, { axis, ...job }: Dft): Value {
  const { length, kept, isHalf } = job;
  const [batch, inner] = [x.shape.slice(0, axis), x.shape.slice(axis + 1)].map(elementCount);
  const isDirect = isSmooth(length);
  const parts = isComplex(x.dtype) || !isDirect ? 2 : 1;
  const numbers = (parts === 2 ? p.interleave(x) : x).reshape([batch, x.shape[axis], inner, parts]);
  const given = isHalf ? halfOf(length) : length;
  const asRows = !isDirect || inner < fewColumns;
  const arranged = resized(p, numbers, 1, given)
    .swapAxes(1, asRows ? 2 : 1)
    .dense();
  const signals = asRows ? arranged.reshape([batch * inner, given, 1, parts]) : arranged;
  const results = (isDirect ? inPasses : byConvolution)(p, signals, job).slice(1, 0, kept);
  const resultParts = isHalf ? 1 : 2;
  const back = asRows ? results.reshape([batch, inner, kept, resultParts]).swapAxes(1, 2) : results;
  const result = back.dense().reshape([...x.shape.with(axis, kept), resultParts]);
  return isHalf ? result.reshape(result.shape.slice(0, -1)) : p.fromPairs(result);
}
