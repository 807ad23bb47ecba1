/**
 * Quantised matrices in files. Each one's buffer is stored as uint32, with a note that says what it
 * stands for: in the metadata of safetensors, or as a string in a training run's bundle.
 */

import { isDType } from "../../core/dtype.ts";
import { bufferSpec, parseQuantized } from "../../core/encoding.ts";
import { formatSpec, type KnownSpec, sameSpec } from "../../core/spec.ts";
import { asStatus } from "../../core/status.ts";
import { damaged, parsing } from "../damage.ts";
import {
  blamed,
  blaming,
  type Contents,
  claimedShape,
  type Metadata,
  type NumbersToSave,
  type StoredTensor,
  type TensorToSave,
} from "./checkpoint.ts";
import type { Job } from "./job.ts";

const prefix = "tensorwire.quantized:";
const longestNote = 4096;

const keyOf = (name: string): string => prefix + name;

/** What takes its place in the file. */
export const asStored = (tensor: NumbersToSave): NumbersToSave =>
  tensor.quantized ? { ...tensor.quantized, name: tensor.name } : tensor;

export function withNotes(
  tensors: readonly NumbersToSave[],
  metadata: Metadata | undefined,
): Metadata | undefined {
  const notes = tensors.flatMap(({ name, dtype, shape, quantized }) =>
    quantized ? [[keyOf(name), JSON.stringify({ dtype, shape, ...quantized.encoding })]] : [],
  );
  return notes.length > 0 ? { ...metadata, ...Object.fromEntries(notes) } : metadata;
}

function described(words: StoredTensor, note: string): StoredTensor {
  const fields = Object(parsing("its quantisation", () => JSON.parse(note)));
  if (!isDType(fields.dtype)) throw damaged("its quantisation has no dtype");
  const spec = { dtype: fields.dtype, shape: claimedShape(fields.shape) };
  try {
    const encoding = parseQuantized(fields, spec);
    if (sameSpec(bufferSpec(spec, encoding), words as KnownSpec))
      return {
        ...spec,
        encoding,
        name: words.name,
        uri: words.uri,
        check: words.check?.bind(words),
        fill: words.fill.bind(words),
      };
  } catch (error) {
    throw damaged(asStatus(error).message);
  }
  throw damaged(`its words do not hold a quantised ${formatSpec(spec)}`);
}

/** Gives the quantised tensors their own dtypes and shapes, and takes their notes out. */
export function withoutNotes(stored: readonly StoredTensor[], metadata: Metadata): Contents {
  const rest = new Map(Object.entries(metadata));
  const tensors = stored.map((tensor) => {
    const note = rest.get(keyOf(tensor.name));
    rest.delete(keyOf(tensor.name));
    return note ? blamed(tensor.uri, tensor.name, () => described(tensor, note)) : tensor;
  });
  return { tensors, metadata: Object.fromEntries(rest) };
}

/** For a format that has strings and no metadata. */
export function withStringNotes(tensors: readonly TensorToSave[]): TensorToSave[] {
  return tensors.flatMap((tensor): TensorToSave[] => {
    if (tensor.dtype === "string") return [tensor];
    const notes = Object.entries(withNotes([tensor], undefined) ?? {}).map(
      ([name, note]) =>
        ({ name, dtype: "string", shape: [], strings: [Buffer.from(note)] }) as const,
    );
    return [asStored(tensor), ...notes];
  });
}

export async function withoutStringNotes(
  stored: readonly StoredTensor[],
  job: Job,
): Promise<Contents> {
  const isNote = ({ name, dtype }: StoredTensor) => dtype === "string" && name.startsWith(prefix);
  const notes: Record<string, string> = {};
  for (const note of stored.filter(isNote)) {
    const read = async () => {
      await note.check?.(job);
      return Buffer.concat((await note.strings?.(longestNote)) ?? []).toString();
    };
    notes[note.name] = await read().catch(blaming(note.uri, note.name));
  }
  return withoutNotes(
    stored.filter((tensor) => !isNote(tensor)),
    notes,
  );
}
