/**
 * The rotations of many sweeps, kept so that threads can each apply them to a strip of a basis.
 * A row of the log is a sweep: where it starts and ends, and then each side's cosine and sine for
 * each pair of rows.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { type Rotation, real } from "../code/element.ts";
import type { Matrix } from "../code/matrix.ts";
import type { Vector } from "../code/vector.ts";
import type { Common } from "../steps/kernel.ts";

const header = { low: 0, high: 1, words: 2 };

export const stripVectors = 4;

/** The sweeps pass over this many rows of a strip together, which stay in the first cache. */
const waveRows = 64;

export const logColumns = (size: number, sides: number): number => header.words + 2 * sides * size;

export class LoggedSweep {
  constructor(
    private readonly row: Vector,
    private readonly sides: number,
  ) {}

  get range(): Expr[] {
    return [header.low, header.high].map((at) => this.row.get(at).re.to("int64"));
  }

  setRange(low: Expr, high: Expr): void {
    this.row.set(header.low, low.to("float64"));
    this.row.set(header.high, high.to("float64"));
  }

  get(i: Expr, side: number): Rotation {
    const pair = this.pair(i, side);
    return { cos: pair.get(0), sin: pair.get(1) };
  }

  set(i: Expr, side: number, { cos, sin }: Rotation): void {
    const pair = this.pair(i, side);
    pair.set(0, cos);
    pair.set(1, sin);
  }

  private pair(i: Expr, side: number): Vector {
    return this.row.span(i.mul(2 * this.sides).add(header.words + 2 * side), 2);
  }
}

interface Replay {
  readonly log: Matrix;
  readonly sides: number;
  readonly side: number;
  /** Its rows are padded to whole vectors. */
  readonly basis: Matrix;
}

/** Each sweep runs a row behind the one before, which has then finished with the rows that it needs. */
export function replay({ code, lanes }: Common, { log, sides, side, basis }: Replay, strip: Expr) {
  // Past the last vector, it is done again.
  const last = basis.columns.sub(1).and(-lanes);
  const starts = allAxes(stripVectors).map((at) =>
    strip.mul(stripVectors).add(at).mul(lanes).min(last),
  );
  const load = (row: Vector) => starts.map((start) => row.get(start, lanes).re);
  const store = (row: Vector, vectors: readonly Expr[]) => {
    for (const [at, start] of starts.entries()) row.set(start, real(vectors[at]), lanes);
  };
  code.for(0, basis.rows.add(log.rows), waveRows, (wave) =>
    code.for(0, log.rows, 1, (lag) => {
      const sweep = new LoggedSweep(log.row(lag), sides);
      const [low, high] = sweep.range;
      const [first, end] = [low.max(wave.sub(lag)), high.min(wave.add(waveRows).sub(lag))];
      code.if(first.lt(end), () => {
        const uppers = load(basis.row(first)).map((upper) => code.mutable(upper));
        code.for(first, end, 1, (i) => {
          const rotation = sweep.get(i, side);
          const [cos, sin] = [rotation.cos, rotation.sin].map(({ re }) => re.widen(lanes));
          const lowers = load(basis.row(i.add(1)));
          const finished = uppers.map((upper, at) => upper.mulAdd(cos, lowers[at].mul(sin)));
          store(basis.row(i), finished);
          for (const [at, upper] of uppers.entries())
            upper.set(upper.neg().mulAdd(sin, lowers[at].mul(cos)));
        });
        store(basis.row(end), uppers);
      });
    }),
  );
}
