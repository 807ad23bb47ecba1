/**
 * The code of a fused kernel. A tile is a few planes of rows and columns, with vectors along the columns.
 * Each term is computed as far out as it can be: once, once a row, or once a vector. A reduction
 * along rows splits the row into passes; one across rows keeps a row of accumulators.
 *
 *     uniform terms;
 *     for (each plane and row of the tile) {
 *       terms of the row;
 *       for (each pass) {
 *         for (column = 0; column < columns; column += lanes) { load; compute; store or accumulate; }
 *         terms that follow from the pass's totals;
 *       }
 *     }
 */

import { passesOf, type Term } from "../../../compiler/kernel.ts";
import {
  type Expr,
  type Lanes,
  LoopBuilder,
  type Mutable,
  type Pointer,
} from "../../../compiler/loop/builder.ts";
import type { Program } from "../../../compiler/loop/ir.ts";
import { nativeFloat16 } from "../../../compiler/maths/half.ts";
import { scalarCode } from "../../../compiler/maths/scalar-functions.ts";
import { convertsFloat16 } from "../../../compiler/render/intrinsics.ts";
import { bytesOf, type DType, isInteger } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import { identityOf } from "../../../ir/builder.ts";
import { scalarFunctions } from "../../../ir/primitives.ts";
import type { CpuTarget } from "../toolchain.ts";
import { type Transposition, transposedBytes, transposeTile } from "./fused-transpose.ts";
import { RowAccumulator } from "./row-accumulator.ts";
import { cacheLine, Layout } from "./step.ts";

/**
 * How an access moves: not at all, with the row only, by one element a column, or by any stride.
 * A transposed one moves by one element a row.
 */
export type Pattern = "uniform" | "row" | "unit" | "strided" | "transposed";

/** All that the code depends on. */
export interface Template {
  readonly terms: readonly Term[];
  /** For the loads, then the stores. */
  readonly patterns: readonly Pattern[];
  readonly storedTerms: readonly number[];
  readonly reduction: "alongRows" | "acrossRows" | null;
  readonly lanes: number;
  /** The number of columns, when it is small enough to be worth fixing. */
  readonly width: number | null;
  /** One loop body for whole and partial vectors: slower to run, quicker to compile. */
  readonly compact: boolean;
  /** Present if some pattern is "transposed". */
  readonly transposition?: Transposition;
}

/** Roughly how many additions a term's arithmetic takes. */
export function costOf(term: Term): number {
  if (term.kind !== "map") return 0;
  const divides = term.fn === "floorDivide" || term.fn === "remainder";
  return divides && isInteger(term.dtype) ? 20 : (scalarFunctions[term.fn].cost ?? 1);
}

/** How far ahead a load is fetched. Arithmetic leaves a CPU room to wait for too few lines. */
const bytesAhead = 2048;

/** A row of so few vectors needs no loop. */
const mostUnrolledVectors = 4;

/** Passes of such a cost have chains long enough to stall on, and are not yet slow to compile. */
const [cheapestInterleaved, costliestInterleaved] = [12, 100];

/** The most columns of a tile that keeps values in scratch. */
export const scratchColumns = 4096;

export type FusedCursor = "firstPlane" | "firstRow" | "firstColumn";

const layouts: Layout<string, never, FusedCursor>[] = [];

/** Each access is an extra. */
export function fusedLayout(accesses: number): Layout<string, never, FusedCursor> {
  if (layouts[accesses]) return layouts[accesses];
  const strides = allAxes(accesses).flatMap((at) =>
    ["plane", "row", "column"].map((loop) => `${loop}Stride${at}`),
  );
  const sizes = ["planes", "tilePlanes", "rows", "tileRows", "columns", "tileColumns"];
  layouts[accesses] = new Layout({
    sizes: [...sizes, ...strides],
    buffers: [],
    cursors: ["firstPlane", "firstRow", "firstColumn"],
    extras: accesses,
  });
  return layouts[accesses];
}

export function fusedProgram(template: Template, { instructions }: CpuTarget): Program {
  const vectorCode = convertsFloat16(instructions, template.lanes)
    ? { ...scalarCode, ...nativeFloat16 }
    : scalarCode;
  return LoopBuilder.build((code) => new FusedCode(code, template, vectorCode).write());
}

const levels = { uniform: 0, row: 1, unit: 2, strided: 2, transposed: 2 };
const [once, perRow, perVector] = [levels.uniform, levels.row, levels.unit];

interface Schedule {
  readonly level: number;
  /** The first pass over the row in which the term's value can be used. */
  readonly pass: number;
}

function scheduleTerms({ terms, patterns }: Pick<Template, "terms" | "patterns">): Schedule[] {
  const passes = passesOf(terms);
  const schedules: Schedule[] = [];
  const levelOf = (term: Term): number => {
    if (term.kind === "load") return levels[patterns[term.load]];
    if (term.kind === "reduce") return perRow;
    return Math.max(...term.operands.map((operand) => schedules[operand].level));
  };
  for (const [at, term] of terms.entries())
    schedules.push({ level: levelOf(term), pass: passes[at] });
  return schedules;
}

/** What a kernel keeps in vectors. A wide value that it computes once a row costs it no lanes. */
export function vectorDTypes(template: Pick<Template, "terms" | "patterns">): DType[] {
  const { terms } = template;
  const schedules = scheduleTerms(template);
  return terms.flatMap((term, at) => {
    if (term.kind !== "reduce" && schedules[at].level !== perVector) return [];
    const operands = term.kind === "load" ? [] : term.operands;
    return [at, ...operands].map((each) => terms[each].dtype);
  });
}

interface Column {
  readonly at: Expr;
  readonly count?: Expr;
  /** Which vector of the row it is, if the row is unrolled. */
  readonly vector?: number;
}

/** A running total for each column. In memory, each row waits for the store of the row before. */
interface Totals {
  get(column: Column): Expr;
  set(column: Column, total: Expr): void;
}

const inRegisters = (totals: readonly Mutable[]): Totals => ({
  get: ({ vector = 0 }) => totals[vector],
  set: ({ vector = 0 }, total) => totals[vector].set(total),
});

const inMemory = (totals: Pointer, lanes: number): Totals => ({
  get: ({ at }) => totals.load(at, lanes),
  set: ({ at }, total) => totals.store(at, total),
});

type Reduce = Term & { kind: "reduce" };

class FusedCode {
  private readonly schedules: Schedule[];
  private readonly layout: Layout<string, never, FusedCursor>;
  private readonly args: Record<string, Expr>;
  private readonly firstStore: number;
  /** The terms that are computed once or once a row. */
  private readonly scalars = new Map<number, Expr>();
  private readonly scratchRows = new Map<number, Pointer>();
  private pointers: Pointer[];

  constructor(
    private readonly code: LoopBuilder,
    private readonly template: Template,
    private readonly vectorCode: typeof scalarCode,
  ) {
    const { terms, patterns, storedTerms } = template;
    this.schedules = scheduleTerms(template);
    this.layout = fusedLayout(patterns.length);
    this.args = this.layout.sizes(code);
    this.firstStore = patterns.length - storedTerms.length;
    const accessed = [
      ...terms.filter(({ kind }) => kind === "load"),
      ...storedTerms.map((term) => terms[term]),
    ];
    this.pointers = this.layout.extraPointers(
      code,
      accessed.map(({ dtype }) => dtype),
    );
  }

  write(): void {
    const { code, args, template, pointers: starts } = this;
    this.computeScalars(once, 0);
    template.terms.forEach((term, index) => {
      if (this.needsScratch(index)) {
        this.scratchRows.set(
          index,
          // A mask is slow to narrow to bytes.
          code.scratch(
            this.scratchRows.size * (scratchColumns * 8 + 64),
            term.dtype === "bool" ? "int32" : term.dtype,
          ),
        );
      }
    });
    this.layout.forEachTile(code, ({ firstPlane, firstRow, firstColumn }, offsets) => {
      const rows = args.rows.sub(firstRow).min(args.tileRows);
      const columns = code.index(
        template.width ?? args.columns.sub(firstColumn).min(args.tileColumns),
      );
      code.for(0, args.planes.sub(firstPlane).min(args.tilePlanes), 1, (plane) => {
        const corners = starts.map((start, access) =>
          start.plus(offsets[access].add(plane.mul(args[`planeStride${access}`]))),
        );
        const matrices = corners.map((corner, access) =>
          this.inRows(access, corner, rows, columns),
        );
        const forEachRow = (body: () => void) =>
          code.for(0, rows, 1, (row) => {
            this.pointers = matrices.map(([start, rowStride]) => start.plus(row.mul(rowStride)));
            body();
          });
        if (template.reduction === "acrossRows") this.writeAcrossRows(corners, columns, forEachRow);
        else forEachRow(() => this.writePasses(columns));
      });
    });
  }

  /** Where the rows of an access start, and their stride. A transposed one is copied first. */
  private inRows(access: number, corner: Pointer, rows: Expr, columns: Expr): [Pointer, Expr] {
    const { code, args } = this;
    const { patterns, lanes, transposition } = this.template;
    if (!transposition || patterns[access] !== "transposed")
      return [corner, args[`rowStride${access}`]];
    const earlier = patterns.slice(0, access).filter((pattern) => pattern === "transposed");
    const copy = code.scratch(earlier.length * transposedBytes, corner.dtype);
    const tile = { corner, rows, columns, columnStride: args[`columnStride${access}`], lanes };
    return [copy, transposeTile(code, tile, transposition, copy)];
  }

  private writePasses(columns: Expr): void {
    const { code, template, schedules } = this;
    const lastPass = Math.max(...schedules.map(({ pass }) => pass));
    for (let pass = 0; pass <= lastPass; pass++) {
      this.computeScalars(perRow, pass);
      const folds = this.reductions()
        .filter(([index]) => schedules[index].pass === pass + 1)
        .map(([index, term]) => ({
          index,
          term,
          sum: new RowAccumulator(code, term, template.lanes),
        }));
      const hasWork = schedules.some(
        (s, i) => s.pass === pass && (s.level === perVector || this.storedPerVector(i)),
      );
      if (hasWork || folds.length > 0) {
        this.forEachColumn(columns, pass, (vector, column) => {
          for (const { term, sum } of folds) sum.add(vector(term.operands[0]), column.count);
        });
      }
      for (const { index, sum } of folds) this.scalars.set(index, sum.total());
    }
    template.storedTerms.forEach((term, store) => {
      if (!this.storedPerVector(term))
        this.pointers[this.firstStore + store].store(0, this.scalars.get(term) as Expr);
    });
  }

  private writeAcrossRows(
    tile: Pointer[],
    columns: Expr,
    forEachRow: (body: () => void) => void,
  ): void {
    const { code, template } = this;
    const { lanes } = template;
    const unrolled = this.unrolledColumns();
    const forEachVector = (body: (column: Column) => void) => {
      if (unrolled) unrolled.forEach(body);
      else code.for(0, columns, lanes, (at) => body({ at, count: columns.sub(at) }));
    };
    const folds = this.reductions().map(([index, term]) => {
      const identity = code.literal(identityOf(term.fn, term.dtype), { dtype: term.dtype, lanes });
      const sums = unrolled
        ? inRegisters(unrolled.map(() => code.mutable(identity)))
        : inMemory(this.scratchRows.get(index) as Pointer, lanes);
      forEachVector((column) => sums.set(column, identity));
      return { index, term, sums };
    });
    forEachRow(() => {
      this.computeScalars(perRow, 0);
      this.forEachColumn(columns, 0, (vector, column) => {
        for (const { term, sums } of folds) {
          // An extreme tests its first operand for NaN, which the total should not wait for.
          const operands = [vector(term.operands[0]), sums.get(column)];
          sums.set(column, scalarCode[term.fn](operands, term.dtype));
        }
      });
    });
    forEachVector((column) => {
      for (const { index, sums } of folds) {
        const result = tile[this.firstStore + template.storedTerms.indexOf(index)];
        result.store(column.at, sums.get(column), { count: column.count });
      }
    });
  }

  /** Computes a pass along the row, and hands each vector's terms to `fold`, in order. */
  private forEachColumn(
    columns: Expr,
    pass: number,
    fold: (vector: (term: number) => Expr, column: Column) => void,
  ): void {
    const { code } = this;
    const { lanes, compact, width } = this.template;
    const visit = (count: number, columnAt: (index: number) => Column) => {
      const computed = code.interleaved(count, (index) => {
        const column = columnAt(index);
        return { column, vector: this.computeVectors(pass, column) };
      });
      for (const { vector, column } of computed) fold(vector, column);
    };
    const unrolled = this.unrolledColumns();
    if (unrolled) {
      visit(unrolled.length, (index) => unrolled[index]);
      return;
    }
    const together = width === null ? this.vectorsAtOnce(pass) : 1;
    const whole = compact ? code.index(0) : columns.and(-together * lanes);
    if (!compact) {
      code.for(0, whole, together * lanes, (at) => {
        if (pass === this.longestPass()) this.prefetch(at, together * lanes);
        visit(together, (index) => ({ at: at.add(index * lanes) }));
      });
    }
    if (compact || together * lanes > 1)
      code.for(whole, columns, lanes, (at) => visit(1, () => ({ at, count: columns.sub(at) })));
  }

  private unrolledColumns(): Column[] | null {
    const { code } = this;
    const { width, lanes } = this.template;
    if (width === null) return null;
    const vectors = Math.ceil(width / lanes);
    const copiedCost = (vectors - 1) * this.costOf(this.longestPass());
    if (vectors > mostUnrolledVectors || copiedCost > costliestInterleaved) return null;
    return allAxes(vectors).map((vector) => {
      const left = width - vector * lanes;
      const count = left < lanes ? code.index(left) : undefined;
      return { vector, at: code.index(vector * lanes), count };
    });
  }

  private costOf(pass: number): number {
    return this.template.terms.reduce((sum, term, at) => {
      const schedule = this.schedules[at];
      return schedule.pass === pass && schedule.level === perVector ? sum + costOf(term) : sum;
    }, 0);
  }

  private longestPass(): number {
    const costs = this.schedules.map(({ pass }) => this.costOf(pass));
    return this.schedules[costs.indexOf(Math.max(...costs))].pass;
  }

  private vectorsAtOnce(pass: number): number {
    const cost = this.costOf(pass);
    return cost > costliestInterleaved ? 1 : cost >= cheapestInterleaved ? 4 : 2;
  }

  /** A later pass works from cache, which leaves memory idle unless it fetches the next row. */
  private prefetch(at: Expr, elements: number): void {
    const isLater = this.longestPass() > 0;
    this.pointers.forEach((pointer, access) => {
      if (this.template.patterns[access] !== "unit") return;
      if (!isLater && access >= this.firstStore) return;
      const bytes = bytesOf(pointer.dtype);
      const next = at.add(isLater ? this.args[`rowStride${access}`] : bytesAhead / bytes);
      for (let line = 0; line < elements; line += cacheLine / bytes)
        pointer.prefetch(next.add(line));
    });
  }

  private computeScalars(level: number, pass: number): void {
    this.template.terms.forEach((term, index) => {
      const schedule = this.schedules[index];
      if (schedule.level !== level || schedule.pass !== pass || term.kind === "reduce") return;
      const value =
        term.kind === "load"
          ? this.pointers[term.load].load(0)
          : scalarCode[term.fn](
              term.operands.map((operand) => this.scalars.get(operand) as Expr),
              term.dtype,
            );
      this.scalars.set(index, value);
    });
  }

  /** Computes and stores one pass's terms at a column, and gives a way to get any term's value. */
  private computeVectors(pass: number, column: Column): (term: number) => Expr {
    const { terms, lanes, storedTerms } = this.template;
    const vectors = new Map<number, Expr>();
    const compute = (index: number): Expr => {
      const term = terms[index];
      const schedule = this.schedules[index];
      if (schedule.level !== perVector) return (this.scalars.get(index) as Expr).widen(lanes);
      if (term.kind === "load") {
        const [at, which] = this.reach(term.load, column);
        return this.pointers[term.load].load(at, lanes, which);
      }
      const kept = this.scratchRows.get(index);
      if (kept && schedule.pass < pass) return kept.load(column.at, lanes).to(term.dtype);
      const value = this.vectorCode[term.fn](term.operands.map(vector), term.dtype);
      kept?.store(column.at, value);
      return value;
    };
    const vector = (index: number): Expr => {
      if (!vectors.has(index)) vectors.set(index, compute(index));
      return vectors.get(index) as Expr;
    };
    this.schedules.forEach((schedule, index) => {
      if (schedule.pass === pass && schedule.level === perVector && terms[index].kind === "map")
        vector(index);
    });
    for (const [index, { operands }] of this.reductions()) {
      if (this.schedules[index].pass === pass + 1) vector(operands[0]);
    }
    storedTerms.forEach((term, store) => {
      if (this.schedules[term].pass !== pass || !this.storedPerVector(term)) return;
      const [at, which] = this.reach(this.firstStore + store, column);
      this.pointers[this.firstStore + store].store(at, vector(term), which);
    });
    return vector;
  }

  private reach(access: number, { at, count }: Column): [index: Expr, which: Lanes] {
    const pattern = this.template.patterns[access];
    if (pattern === "transposed") return [at, {}];
    if (pattern === "unit") return [at, { count }];
    const stride = this.args[`columnStride${access}`];
    return [at.mul(stride), { stride, count }];
  }

  private storedPerVector(term: number): boolean {
    const { terms, storedTerms, patterns } = this.template;
    const store = storedTerms.indexOf(term);
    return (
      store >= 0 &&
      terms[term].kind !== "reduce" &&
      levels[patterns[this.firstStore + store]] === perVector
    );
  }

  /** Holds the accumulators across rows, and values that a later pass along the row needs. */
  private needsScratch(index: number): boolean {
    const { terms, reduction } = this.template;
    const { level, pass } = this.schedules[index];
    if (reduction === "acrossRows") return terms[index].kind === "reduce";
    if (terms[index].kind !== "map" || level !== perVector) return false;
    return terms.some(
      (user, at) =>
        user.kind === "map" && user.operands.includes(index) && this.schedules[at].pass > pass,
    );
  }

  private reductions(): [index: number, term: Reduce][] {
    return [...this.template.terms.entries()].filter(
      (entry): entry is [number, Reduce] => entry[1].kind === "reduce",
    );
  }
}
