/** What a factorisation routine is asked for, and where it leaves each part of its answer. */

/**
 * The operands are the real and, if there is one, the imaginary plane of a dense float64
 * `[batch, rows, columns]`. Each matrix is copied to `work` and factored there.
 *
 * - `eliminate` takes `[A | B]`, and leaves the solution in place of `B`. It fills `summary`.
 * - `cholesky` leaves the lower factor, and `summary.failed`.
 *
 * The others take and give transposes, so that the columns that they work on are consecutive:
 *
 * - `qr` leaves R, with Q in `basis`.
 * - `eigh` and `eig` leave `values`, with the eigenvectors in `basis`.
 * - `svd` needs `rows <= columns`. It leaves `values`, with U in `basis` and V in `cobasis`.
 */
export interface Factorization {
  readonly method: "eliminate" | "cholesky" | "qr" | "eigh" | "eig" | "svd";
  readonly rows: number;
  readonly columns: number;
  /** How many rows of `basis` to compute. */
  readonly vectors: number;
}

/** The entries of the `summary` region. The determinant counts each zero pivot as a tiny one. */
export const summary = {
  failed: 0,
  sign: 1,
  logMagnitude: 2,
  determinant: 3,
  unit: 4,
  imaginary: 5,
};

function regionSizes({ method, rows, columns, vectors }: Factorization) {
  const only = (size: number, ...methods: Factorization["method"][]) =>
    methods.includes(method) ? size : 0;
  return {
    work: rows * columns,
    basis: vectors * columns,
    cobasis: only(vectors > 0 ? rows * rows : 0, "svd"),
    values: only(Math.min(rows, columns), "qr", "eigh", "eig", "svd"),
    summary: Object.keys(summary).length,
    // The rest is working space, which may be more than a thread's scratch holds.
    offDiagonal: only(rows, "eigh", "svd"),
    balance: only(rows, "eig"),
    taus: only(Math.min(rows, columns), "qr", "eigh", "eig", "svd"),
    cotaus: only(rows, "svd"),
    reflectors: only(rows * rows, "eig", "svd"),
    spare: only(columns, "eigh", "eig", "svd"),
  };
}

export type Region = keyof ReturnType<typeof regionSizes>;

/** The result is `[batch, planes, words]`, and each region starts at its offset in every plane. */
export function regionsOf(job: Factorization): Record<Region | "words", number> {
  let words = 0;
  const offsets = Object.entries(regionSizes(job)).map(([name, size]) => {
    words += size;
    return [name, words - size];
  });
  return { ...Object.fromEntries(offsets), words };
}
