/** The elementwise work that a matmul does on each vector of sums, in place of storing it. */

import type { FusedKernel, Term } from "../../../../compiler/kernel.ts";
import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { scalarCode } from "../../../../compiler/maths/scalar-functions.ts";
import type { DType } from "../../../../core/dtype.ts";
import type { Operand, PrimitiveNode } from "../../../../ir/primitives.ts";

/** All that the code depends on. The accesses are the loads, then the stores. */
export interface EpilogueTemplate {
  readonly terms: readonly Term[];
  readonly accesses: readonly { readonly dtype: DType; readonly from: "sums" | "row" | "vector" }[];
  readonly storedTerms: readonly number[];
}

export const accessesOf = (kernel: FusedKernel | undefined): Operand[] =>
  kernel ? [...kernel.loads, ...kernel.stores] : [];

export function epilogueTemplate(kernel: FusedKernel, product: PrimitiveNode): EpilogueTemplate {
  return {
    terms: kernel.terms,
    accesses: accessesOf(kernel).map(({ node, view }, at) => ({
      dtype: node.dtype,
      from:
        node === product && at < kernel.loads.length
          ? "sums"
          : view.strides.at(-1) === 0
            ? "row"
            : "vector",
    })),
    storedTerms: kernel.stores.map(({ term }) => term),
  };
}

interface Block {
  readonly rows: number;
  readonly lanes: number;
  readonly vectors: number;
}

/** An epilogue placed on some part of the product. Rows and columns count from its corner. */
export class Epilogue {
  constructor(
    private readonly template: EpilogueTemplate,
    private readonly corners: readonly Pointer[],
    private readonly rowStrides: readonly Expr[],
  ) {}

  movedBy(row: Expr, column: Expr | number): Epilogue {
    const { template, corners, rowStrides } = this;
    const moved = corners.map((corner, at) =>
      corner.plus(rowStrides[at].mul(row).add(template.accesses[at].from === "row" ? 0 : column)),
    );
    return new Epilogue(template, moved, rowStrides);
  }

  prefetch(row: number, column: number): void {
    for (const [at, { from }] of this.template.accesses.entries()) {
      if (from === "vector") this.corners[at].prefetch(this.rowStrides[at].mul(row).add(column));
    }
  }

  /** Finishes a whole block at the corner, whose sums lie densely. */
  applyToRows(code: LoopBuilder, sums: Pointer, { rows, lanes, vectors }: Block): void {
    const applyToRow = (row: Expr) =>
      code.interleaved(vectors, (vector) => {
        const sum = sums.load(row.mul(vectors).add(vector).mul(lanes), lanes);
        this.movedBy(row, vector * lanes).apply(sum);
      });
    code.for(0, rows, 1, applyToRow);
  }

  /** Finishes the vector at the corner. */
  apply(sums: Expr, count?: Expr): void {
    const { terms, accesses, storedTerms } = this.template;
    const { lanes } = sums;
    const load = (at: number): Expr => {
      if (accesses[at].from === "sums") return sums;
      return this.corners[at]
        .load(0, accesses[at].from === "row" ? 1 : lanes, { count })
        .widen(lanes);
    };
    const values: Expr[] = [];
    for (const term of terms) {
      values.push(
        term.kind === "load"
          ? load(term.load)
          : scalarCode[term.fn](
              term.operands.map((at) => values[at]),
              term.dtype,
            ),
      );
    }
    for (const [store, term] of storedTerms.entries()) {
      this.corners[accesses.length - storedTerms.length + store].store(0, values[term], { count });
    }
  }
}
