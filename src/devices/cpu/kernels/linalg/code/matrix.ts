/** A matrix in memory at any strides, as a kernel sees it. */

import type {
  Expr,
  ExprLike,
  Lanes,
  LoopBuilder,
  Pointer,
} from "../../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../../core/shape.ts";
import { transposed } from "../../matmul/panels.ts";
import { Element, elementOf } from "./element.ts";
import { float, Vector } from "./vector.ts";

export const matrixSizes = ["rows", "columns", "rowStride", "columnStride", "batchStride"] as const;

interface Fields extends Record<(typeof matrixSizes)[number], Expr> {
  readonly code: LoopBuilder;
  readonly lanes: number;
  readonly planes: readonly Pointer[];
  /** Multiplies the imaginary parts on their way in and out, so -1 conjugates. */
  readonly sign?: Expr;
}

export class Matrix {
  readonly rows: Expr;
  readonly columns: Expr;

  constructor(private readonly fields: Fields) {
    this.rows = fields.rows;
    this.columns = fields.columns;
  }

  get planes(): number {
    return this.fields.planes.length;
  }

  get transposed(): Matrix {
    const { rows, columns, rowStride, columnStride } = this.fields;
    return this.with({
      ...{ rows: columns, columns: rows },
      ...{ rowStride: columnStride, columnStride: rowStride },
    });
  }

  /** All its memory, with the gaps between rows. */
  get memory(): Vector {
    return this.row(0).first(this.rows.mul(this.fields.rowStride));
  }

  /** For a matrix that is known not to be conjugated, which saves a multiplication. */
  get unconjugated(): Matrix {
    return this.with({ sign: undefined });
  }

  zero(lanes = 1): Element {
    return elementOf(this.fields.planes.map(() => float(this.fields.code, 0, lanes)));
  }

  part(row: ExprLike, column: ExprLike, rows: ExprLike, columns: ExprLike): Matrix {
    const { code, planes } = this.fields;
    const offset = this.offset(row, column);
    return this.with({
      planes: planes.map((plane) => plane.plus(offset)),
      ...{ rows: code.index(rows), columns: code.index(columns) },
    });
  }

  /** A matrix of the same kind, `start` words into the thread's scratch, with dense rows. */
  inScratch(start: ExprLike, rows: Expr, width: number): Matrix {
    const { code, planes } = this.fields;
    const first = code.scratch(0, "float64").plus(start);
    return this.unconjugated.with({
      planes: planes.map((_, plane) => first.plus(plane * width)),
      ...{ rows, columns: code.index(width) },
      ...{ rowStride: code.index(planes.length * width), columnStride: code.index(1) },
    });
  }

  /** The row must be dense, and not conjugated. */
  row(index: ExprLike): Vector {
    const { code, planes, rowStride, columns, lanes } = this.fields;
    const offset = rowStride.mul(index);
    const starts = planes.map((plane) => plane.plus(offset));
    return new Vector(code, starts, columns, lanes);
  }

  get(row: ExprLike, column: ExprLike, lanes = 1, which: Lanes = {}): Element {
    const offset = this.offset(row, column);
    const parts = this.fields.planes.map((plane) => plane.load(offset, lanes, which).to("float64"));
    return this.signed(elementOf(parts));
  }

  set(row: ExprLike, column: ExprLike, value: Element, which: Lanes = {}): void {
    const offset = this.offset(row, column);
    const { parts } = this.signed(value);
    for (const [index, plane] of this.fields.planes.entries())
      plane.store(offset, parts[index] ?? value.re.like(0), which);
  }

  prefetch(row: ExprLike, column: ExprLike): void {
    for (const plane of this.fields.planes) plane.prefetch(this.offset(row, column));
  }

  /** One element of each of `count` matrices of the batch, for `get` and `set`. */
  acrossBatch(count: Expr): Lanes {
    return { stride: this.fields.batchStride, count };
  }

  /** Fills this matrix, whose rows or columns are dense, from as much of `source`. */
  copy(source: Matrix, change = (element: Element) => element): void {
    const hasDenseRows = this.fields.columnStride.eq(1);
    const [to, from] = [this, source].map((matrix) => matrix.transposedUnless(hasDenseRows));
    const { rowStride, columnStride } = from.fields;
    this.fields.code.if(
      rowStride.eq(1).and(columnStride.ne(1)),
      () => to.copySquares(from, change),
      () => to.copyRows(from, change),
    );
  }

  private copyRows(source: Matrix, change: (element: Element) => Element): void {
    const { code, lanes, rows, columns } = this.fields;
    code.for(0, rows, 1, (row) =>
      code.for(0, columns, lanes, (column) => {
        const [stride, count] = [source.fields.columnStride, columns.sub(column)];
        this.set(row, column, change(source.get(row, column, lanes, { stride, count })), { count });
      }),
    );
  }

  /** From dense columns, by transposing squares in registers. */
  private copySquares(source: Matrix, change: (element: Element) => Element): void {
    const { code, lanes, rows, columns, planes } = this.fields;
    code.for(0, columns, lanes, (column) =>
      code.for(0, rows, lanes, (row) => {
        const [height, width] = [rows.sub(row), columns.sub(column)];
        const given = allAxes(lanes).map((lane) =>
          source.get(row, column.add(width.sub(1).min(lane)), lanes, { count: height }),
        );
        const squares = planes.map((_, plane) =>
          transposed(given.map(({ parts }) => parts[plane])),
        );
        for (const lane of allAxes(lanes)) {
          const element = change(elementOf(squares.map((square) => square[lane])));
          code.if(height.gt(lane), () =>
            this.set(row.add(lane), column, element, { count: width }),
          );
        }
      }),
    );
  }

  private transposedUnless(condition: Expr): Matrix {
    const other = this.transposed.fields;
    const chosen = matrixSizes.map((name) => [
      name,
      condition.select(this.fields[name], other[name]),
    ]);
    return this.with(Object.fromEntries(chosen));
  }

  private offset(row: ExprLike, column: ExprLike): Expr {
    return this.fields.rowStride.mul(row).add(this.fields.columnStride.mul(column));
  }

  private signed(element: Element): Element {
    const { sign } = this.fields;
    return sign ? new Element(element.re, element.im?.mul(sign)) : element;
  }

  private with(changes: Partial<Fields>): Matrix {
    return new Matrix({ ...this.fields, ...changes });
  }
}
