/** What a factorisation routine is asked for, and where it leaves each part of its answer. */

/**
 * A matrix is given as its `planes`: the real and, if there is one, the imaginary part. Each is a
 * float32 or float64 operand of `[batch, rows, columns]`, at any strides. Results are float64.
 *
 * - `solve` takes A and perhaps B, whose columns count together. It leaves `summary.failed`, and
 *   the solution in B's columns of `work`.
 * - `inverse` does the same for the identity, which it is not given.
 * - `determinant` does as `solve` does, and fills `summary`.
 * - `cholesky` leaves the factor in the lower triangle of `work`, and `summary.failed`.
 *
 * The others take and give transposes, so that the columns that they work on are consecutive:
 *
 * - `qr` leaves R in `work`, and Q as `reflections`.
 * - `reflectedBasis` takes those where they lie, and leaves Q in `basis`. It runs only if Q is used.
 * - `eigh` and `eig` leave `values`, with the eigenvectors in `basis`.
 * - `svd` needs `rows <= columns`. It leaves `values`, with U in `basis` and V in `cobasis`.
 */
export interface Factorization {
  readonly method:
    | "solve"
    | "inverse"
    | "determinant"
    | "cholesky"
    | "qr"
    | "reflectedBasis"
    | "eigh"
    | "eig"
    | "svd";
  readonly planes: number;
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

/** The float64 numbers in a cache line. */
export const lineWords = 8;

const mostUnpadded = 32;

/** Long rows take an odd number of cache lines, which spreads a column over all the cache's sets. */
export const paddedStride = (columns: number): number =>
  columns <= mostUnpadded ? columns : (Math.ceil(columns / lineWords) | 1) * lineWords;

function regionShapes({ method, rows, columns, vectors }: Factorization) {
  const hasValues = ["eigh", "eig", "svd"].includes(method);
  return {
    work: [hasValues || method === "reflectedBasis" ? 0 : rows, columns],
    reflections: [method === "qr" ? Math.min(rows, columns) + 1 : 0, columns],
    basis: [vectors, columns],
    cobasis: [method === "svd" && vectors > 0 ? rows : 0, rows],
    values: [1, hasValues ? rows : 0],
    summary: [1, Object.keys(summary).length],
  };
}

export type Region = keyof ReturnType<typeof regionShapes>;

type Place = Readonly<Record<"start" | "rows" | "columns" | "rowStride", number>>;

/** The result is `[batch, planes, words]`, and each region has its place in every plane. */
export function layoutOf(job: Factorization): { words: number; regions: Record<Region, Place> } {
  const unit = job.columns <= mostUnpadded ? 1 : lineWords;
  let words = 0;
  const places = Object.entries(regionShapes(job)).map(([name, [rows, columns]]) => {
    const place: Place = { start: words, rows, columns, rowStride: paddedStride(columns) };
    words += Math.ceil((rows * place.rowStride) / unit) * unit;
    return [name, place];
  });
  return { words, regions: Object.fromEntries(places) };
}
