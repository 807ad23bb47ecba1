/** Where a part of each matrix of a batch lies. Algorithms cut blocks up, and hand them to kernels. */

import { bytesOf, type DType } from "../../../../../core/dtype.ts";
import type { BufferRef } from "../../step.ts";

export interface Geometry {
  readonly rows: number;
  readonly columns: number;
  readonly rowStride: number;
  readonly columnStride: number;
  readonly batchStride: number;
}

export class Block {
  readonly rows: number;
  readonly columns: number;

  /** `planes` are where the real parts start, and the imaginary ones if there are any. */
  constructor(
    readonly planes: readonly BufferRef[],
    readonly geometry: Geometry,
    readonly dtype: DType = "float64",
    readonly isConjugated = false,
  ) {
    this.rows = geometry.rows;
    this.columns = geometry.columns;
  }

  get isEmpty(): boolean {
    return this.rows === 0 || this.columns === 0;
  }

  get count(): number {
    return this.rows * this.columns;
  }

  get real(): Block {
    return this.plane(0);
  }

  get transposed(): Block {
    const { rows, columns, rowStride, columnStride } = this.geometry;
    return this.with({
      ...{ rows: columns, columns: rows },
      ...{ rowStride: columnStride, columnStride: rowStride },
    });
  }

  get conjugate(): Block {
    return new Block(this.planes, this.geometry, this.dtype, !this.isConjugated);
  }

  get adjoint(): Block {
    return this.transposed.conjugate;
  }

  /** As one row. */
  get diagonal(): Block {
    const { rows, rowStride, columnStride } = this.geometry;
    return this.with({ rows: 1, columns: rows, columnStride: rowStride + columnStride });
  }

  plane(index: number): Block {
    return new Block([this.planes[index]], this.geometry, this.dtype);
  }

  rowRange(first: number, end = this.rows): Block {
    return this.with({ rows: end - first }, first * this.geometry.rowStride);
  }

  columnRange(first: number, end = this.columns): Block {
    return this.with({ columns: end - first }, first * this.geometry.columnStride);
  }

  /** The rows and the columns from `first` up to `end`. */
  square(first: number, end = this.rows): Block {
    return this.rowRange(first, end).columnRange(first, end);
  }

  private with(changes: Partial<Geometry>, offset = 0): Block {
    const bytes = offset * bytesOf(this.dtype);
    const planes = this.planes.map(([slot, start]): BufferRef => [slot, start + bytes]);
    return new Block(planes, { ...this.geometry, ...changes }, this.dtype, this.isConjugated);
  }
}
