/** Lays a model out as files. Weights go straight from their tensors, a chunk at a time. */

import protobuf from "protobufjs";
import { byteSize } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { NumbersToSave } from "../../storage/checkpoints/checkpoint.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import { writeNumbers } from "../../storage/checkpoints/writing.ts";
import type { Write } from "../../storage/files/volume.ts";
import { encodeGraph, encodeModel, encodeTensor } from "../messages.ts";
import { type Model, tensorProto } from "./model.ts";

/** A file's contents, in order. */
export type Parts = readonly (Uint8Array | NumbersToSave)[];

export interface Layout {
  /** The name of the file beside the model that its weights may go in. */
  readonly dataName: string | null;
  /** They go there even if the model would hold them. */
  readonly external: boolean;
}

/** The first that has `Gelu`, and the version of the format that came with it. */
const [opset, irVersion] = [20n, 9n];

const mostMessageBytes = 2 ** 31 - 1;

/** Shape inference may need the values of a small weight, and reads no other file for them. */
const leastExternalBytes = 1024;

/** A page, so that a runtime can map each weight. */
const alignment = 4096;

const fields = { graph: 7, initializer: 5, raw_data: 9 };

export const lengthOf = (parts: Parts): number =>
  parts.reduce((sum, part) => sum + (part instanceof Uint8Array ? part.length : byteSize(part)), 0);

/** A field that has a length, around contents that are not in memory. */
function field(number: number, parts: Parts): Parts {
  const head = protobuf.Writer.create().uint32(number * 8 + 2);
  return [head.uint64(lengthOf(parts)).finish(), ...parts];
}

function laidOut(model: Model, weights: readonly NumbersToSave[], dataName: string | null) {
  const data: Parts[number][] = [];
  let end = 0;
  const initializers = weights.flatMap((weight) => {
    const [proto, length] = [tensorProto(weight.name, weight), byteSize(weight)];
    if (dataName === null || length < leastExternalBytes)
      return field(fields.initializer, [encodeTensor(proto), ...field(fields.raw_data, [weight])]);
    const offset = Math.ceil(end / alignment) * alignment;
    data.push(new Uint8Array(offset - end), weight);
    end = offset + length;
    const place = Object.entries({ location: dataName, offset, length });
    const external_data = place.map(([key, value]) => ({ key, value: `${value}` }));
    return field(fields.initializer, [encodeTensor({ ...proto, data_location: 1, external_data })]);
  });
  const head = encodeModel({
    ir_version: irVersion,
    producer_name: "tensorwire",
    opset_import: [{ domain: "", version: opset }],
  });
  return {
    model: [head, ...field(fields.graph, [encodeGraph(model.graph), ...initializers])],
    data,
  };
}

/** `data` is empty if the model holds all of its weights. */
export function filesOf(
  model: Model,
  weights: readonly NumbersToSave[],
  { dataName, external }: Layout,
): { model: Parts; data: Parts } {
  const whole = laidOut(model, weights, null);
  if (!external && lengthOf(whole.model) <= mostMessageBytes) return whole;
  if (dataName !== null) return laidOut(model, weights, dataName);
  throw invalid(
    "weights past 2 GB, or external ones, need a second file; export to a path or a URI",
  );
}

export async function writeParts(parts: Parts, write: Write, job: Job): Promise<void> {
  for (const part of parts) {
    if (!(part instanceof Uint8Array)) await writeNumbers(part, write, job);
    else if (part.length > 0) await write(part);
  }
}
