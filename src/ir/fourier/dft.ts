/** What is asked of a discrete Fourier transform. */

/** The sign of the exponent: -1 is the forward transform. */
export type Sign = 1 | -1;

export interface Dft {
  readonly axis: number;
  /** The input is trimmed or padded to it. */
  readonly length: number;
  readonly sign: Sign;
  /** How many of the first results are wanted. */
  readonly kept: number;
  readonly divisor: number;
  /** The input is the first half of a Hermitian signal, and the result is real. */
  readonly isHalf: boolean;
}

export const halfOf = (length: number): number => Math.floor(length / 2) + 1;
