/** What the formats' writers share. */

import { byteSize } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { Write } from "../files/volume.ts";
import { type NumbersToSave, quoteName, type TensorToSave } from "./checkpoint.ts";
import { chunksIn, type Job } from "./job.ts";

export async function writeNumbers(tensor: NumbersToSave, write: Write, job: Job): Promise<void> {
  for (const [offset, length] of chunksIn(byteSize(tensor))) {
    await write(await tensor.read(offset, length));
    await job.step(length);
  }
}

/** No format but TensorFlow's takes strings, and each lacks one of our dtypes. */
export function requireNumbers(
  tensors: readonly TensorToSave[],
  format: string,
  lacked: string,
): readonly NumbersToSave[] {
  const odd = tensors.find(({ dtype }) => dtype === "string" || dtype === lacked);
  if (!odd) return tensors as readonly NumbersToSave[];
  const advice = 'convert it, or use the format "tensorflow"';
  throw invalid(`tensor ${quoteName(odd.name)}: ${format} has no ${odd.dtype}; ${advice}`, "dtype");
}
