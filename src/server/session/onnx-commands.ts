/** The command that imports an ONNX model. `docs/protocol.md` is its reference. */

import { releaseAll } from "../../core/counted.ts";
import { byteSize, formatSpec, type KnownSpec, namedShape } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { type ModelFile, type ModelFiles, usingStored } from "../../onnx/import/files.ts";
import { filesNeeded, loadModel, type NamedSpec } from "../../onnx/import/load.ts";
import * as attr from "../../ops/attrs.ts";
import { Reader } from "../../runtime/reader.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import { decodeFields, type Fields } from "../wire/tensors.ts";
import { type Command, makingOne } from "./command.ts";
import { requireModestGraph } from "./graph-size.ts";
import type { SessionState } from "./state.ts";
import { optional, optionsIn, text } from "./storage-commands.ts";

/** A file that the client has uploaded as a vector of bytes. `held` gets what must be released. */
async function uploaded(
  session: SessionState,
  uri: string,
  id: unknown,
  held: Reader[],
): Promise<ModelFile> {
  const tensor = session.eagerTensor(id);
  try {
    if (tensor.dtype !== "uint8" || tensor.shape?.length !== 1)
      throw invalid(`a file must be a uint8 vector, got ${formatSpec(tensor)}`);
    const [size, reader] = [byteSize(tensor as KnownSpec), await Reader.of(session.eager, tensor)];
    held.push(reader);
    const readInto = async (offset: number, into: Uint8Array) =>
      into.set(await reader.read(offset, into.length));
    return { uri, size, readInto, whole: () => reader.read(0, size) };
  } finally {
    tensor.release();
  }
}

const described = (spec: NamedSpec) => ({
  name: spec.name,
  dtype: spec.dtype,
  shape: namedShape(spec),
});

async function bindModel(
  session: SessionState,
  id: unknown,
  files: ModelFiles,
  options: Fields,
  job: Job,
): Promise<object> {
  const trainable = optional(options, "trainable", attr.bool());
  const model = await loadModel(
    session.eager,
    files,
    { trainable, randomState: () => session.randomState },
    job,
  );
  const made = [model.function, ...model.variables.values()];
  try {
    requireModestGraph(model.function.graph, session.mostGraphOps);
    session.objects.bind(
      id,
      made.map((each) => each.retain()),
    );
  } finally {
    releaseAll(made);
  }
  return {
    inputs: model.inputs.map(described),
    outputs: model.outputs.map(described),
    nesting: model.nesting,
    variables: [...model.variables].map(([name, { dtype, shape, device }]) => ({
      name,
      dtype,
      shape,
      device,
    })),
  };
}

function loadOnnx(session: SessionState, [id, source, given]: readonly unknown[]): Promise<object> {
  const options = optionsIn(given);
  session.objects.requireFree(id, 1);
  if (session.contexts.isTracing)
    throw new StatusError(
      "FAILED_PRECONDITION",
      "a model cannot be loaded while tracing; load it outside the function",
    );
  return session.transfers.run(async (job) => {
    if (typeof source === "string")
      return usingStored(session.files, source, (files) =>
        bindModel(session, id, files, options, job),
      );
    const held: Reader[] = [];
    try {
      const model = await uploaded(
        session,
        text(options.name ?? "the model", "name"),
        source,
        held,
      );
      const others = decodeFields(options.files ?? {}, "files");
      const missing = new Set<string>();
      const beside = (name: string) => {
        if (Object.hasOwn(others, name)) return uploaded(session, name, others[name], held);
        missing.add(name);
        throw new StatusError(
          "NOT_FOUND",
          `its weights are in ${quote(name)}, which was not given`,
        );
      };
      return await bindModel(session, id, { model, beside }, options, job).catch(async (error) => {
        if (missing.size === 0 || options.files) throw error;
        return { needs: await filesNeeded(session.eager, model) };
      });
    } finally {
      for (const reader of held) reader.release();
    }
  });
}

export const onnxImportCommands: Readonly<Record<string, Command>> = {
  load_onnx: makingOne(loadOnnx),
};
