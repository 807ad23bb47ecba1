// Generated from the op table by `npm run generate`. Do not edit.

import { run } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Tensor, TensorLike } from "../tensor.ts";

/** The discrete Fourier transform, along one axis. */
export function fft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("fft", [x], options);
}

/**
 * The frequency of each entry that `fft` gives.
 * @param n The length of the signal.
 */
export function fftfreq(
  n: number,
  options?: {
    /** The spacing of its samples. Default: 1. */
    d?: number;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("fftfreq", [], { n, ...optionsOf("fftfreq", options) });
}

/** The discrete Fourier transform, over several axes. */
export function fftn(
  x: TensorLike,
  options?: {
    /** The length along each axis; -1 keeps the size. */
    s?: number | readonly number[] | null;
    /** By default, the last `len(s)`, or all of them. */
    axes?: number | readonly number[] | null;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("fftn", [x], options);
}

/** Moves the zero frequency to the middle. */
export function fftshift(
  x: TensorLike,
  options?: {
    /** The axes to shift; by default, all. */
    axes?: number | readonly number[] | null;
  },
): Tensor {
  return run("fftshift", [x], options);
}

/** The real spectrum of a Hermitian signal's first half, along one axis. */
export function hfft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("hfft", [x], options);
}

/** The inverse discrete Fourier transform, along one axis. */
export function ifft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("ifft", [x], options);
}

/** The inverse discrete Fourier transform, over several axes. */
export function ifftn(
  x: TensorLike,
  options?: {
    /** The length along each axis; -1 keeps the size. */
    s?: number | readonly number[] | null;
    /** By default, the last `len(s)`, or all of them. */
    axes?: number | readonly number[] | null;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("ifftn", [x], options);
}

/** Undoes `fftshift`. */
export function ifftshift(
  x: TensorLike,
  options?: {
    /** The axes to shift; by default, all. */
    axes?: number | readonly number[] | null;
  },
): Tensor {
  return run("ifftshift", [x], options);
}

/** The first half of the inverse transform of a real `x`, along one axis. */
export function ihfft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("ihfft", [x], options);
}

/** The real signal whose spectrum starts with `x`, along one axis. */
export function irfft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("irfft", [x], options);
}

/** The real signal whose spectrum starts with `x`, over several axes. */
export function irfftn(
  x: TensorLike,
  options?: {
    /** The length along each axis; -1 keeps the size. */
    s?: number | readonly number[] | null;
    /** By default, the last `len(s)`, or all of them. */
    axes?: number | readonly number[] | null;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("irfftn", [x], options);
}

/** The first half of the transform of a real signal, along one axis. */
export function rfft(
  x: TensorLike,
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("rfft", [x], options);
}

/**
 * The frequency of each entry that `rfft` gives.
 * @param n The length of the signal.
 */
export function rfftfreq(
  n: number,
  options?: {
    /** The spacing of its samples. Default: 1. */
    d?: number;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("rfftfreq", [], { n, ...optionsOf("rfftfreq", options) });
}

/** The first half of the transform of a real signal, over several axes. */
export function rfftn(
  x: TensorLike,
  options?: {
    /** The length along each axis; -1 keeps the size. */
    s?: number | readonly number[] | null;
    /** By default, the last `len(s)`, or all of them. */
    axes?: number | readonly number[] | null;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("rfftn", [x], options);
}
