/** The commands on files and checkpoints. `docs/protocol.md` is their reference. */

import { releaseAll } from "../../core/counted.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { elementCount, formatShape } from "../../core/shape.ts";
import { byteSize } from "../../core/spec.ts";
import { attributed, invalid, quote, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { Tensor } from "../../ops/context.ts";
import type { Reader } from "../../runtime/reader.ts";
import {
  blaming,
  formats,
  type Metadata,
  mostTensors,
  namesToLoad,
  quoteName,
  requireAtMost,
  type StringsToSave,
  suggesting,
  type TensorToSave,
  tensorNamed,
} from "../../storage/checkpoints/checkpoint.ts";
import { nullIfMissing, splitUri } from "../../storage/checkpoints/file-set.ts";
import type { Job } from "../../storage/checkpoints/job.ts";
import { saveCheckpoint } from "../../storage/checkpoints/save.ts";
import { loadTensors, toSave } from "../../storage/checkpoints/tensors.ts";
import { mostInlineBytes, mostReplyBytes } from "../limits.ts";
import { encodeError } from "../wire/errors.ts";
import { decodeFields, decodeList, decodeShape, type Fields } from "../wire/tensors.ts";
import { type Command, commandsOf, type Handler, lengthOf } from "./command.ts";
import type { SessionState } from "./state.ts";

type Arguments = readonly unknown[];

const longestName = 4096;

export function text(value: unknown, subject = "a URI"): string {
  if (typeof value === "string") return value;
  throw invalid(`${subject} must be a string, got ${quote(value)}`);
}

export const optionsIn = (value: unknown): Fields => decodeFields(value ?? {}, "the options");

export function optional<T>(options: Fields, name: string, type: attr.Attr<T>): T | undefined {
  const value = options[name] ?? undefined;
  return value === undefined ? value : attributed(name, () => type.parse(value));
}

/** A reply is held whole, and one batch can have many commands. */
function countReply(session: SessionState, bytes: number): void {
  session.replyBytes += bytes;
  requireAtMost(session.replyBytes, mostReplyBytes, "bytes in one reply");
}

export function counted(session: SessionState, names: string[]): string[] {
  countReply(
    session,
    names.reduce((sum, { length }) => sum + length + 64, 0),
  );
  return names;
}

function decodeStrings(name: string, value: unknown): StringsToSave {
  const fields = decodeFields(value, `tensor ${quoteName(name)}`);
  const shape = decodeShape(fields.shape);
  const strings = decodeList(fields.strings, "strings").map((item) =>
    item instanceof Uint8Array ? item : Buffer.from(text(item, "each of strings")),
  );
  if (strings.length !== elementCount(shape))
    throw invalid(`${strings.length} strings do not fill the shape ${formatShape(shape)}`);
  // As a load counts them: each has a length of up to 5 bytes, and the lengths have a checksum.
  const bytes = strings.reduce((sum, { length }) => sum + length + 5 + 16, 4);
  attributed(`tensor ${quoteName(name)}`, () =>
    requireAtMost(bytes, mostInlineBytes, "bytes of strings"),
  );
  return { name, dtype: "string", shape, strings };
}

function decodeMetadata(given: unknown): Metadata | undefined {
  if (given === undefined) return undefined;
  const entries = Object.entries(decodeFields(given, "metadata"));
  return Object.fromEntries(
    entries.map(([key, value]) => [key, text(value, `the metadata ${quote(key)}`)]),
  );
}

/** Takes the values as they are now, and gives them to `save` unless a fault is waiting. The session adds its `own`. */
export function saving<T>(
  session: SessionState,
  pairs: unknown,
  save: (tensors: TensorToSave[], job: Job) => Promise<T>,
  own: readonly (readonly [name: string, make: () => Tensor])[] = [],
): Promise<T> {
  const { eager, transfers } = session;
  return transfers.run(async (job) => {
    const [values, readers] = [new Map<string, Tensor | StringsToSave>(), [] as Reader[]];
    try {
      for (const pair of decodeList(pairs, "tensors")) {
        const [given, value] = decodeList(pair, "a name with its tensor");
        const name = text(given, "a tensor's name");
        if (values.has(name)) throw invalid(`two tensors are named ${quoteName(name)}`);
        if (name.length > longestName || /\p{Cs}/u.test(name))
          throw invalid(
            `${quoteName(name)} is not Unicode text of up to ${longestName} characters`,
          );
        requireAtMost(values.size + 1, mostTensors, "tensors");
        const isId = typeof value === "number";
        values.set(name, isId ? session.eagerTensor(value) : decodeStrings(name, value));
      }
      for (const [name, make] of own) {
        if (values.has(name)) throw invalid(`two tensors are named ${quoteName(name)}`);
        values.set(name, make());
      }
      await eager.sync();
      await transfers.close();
      const tensors: TensorToSave[] = [];
      for (const [name, value] of values) {
        const [tensor, reader] =
          value instanceof Tensor ? await toSave(eager, name, value) : [value];
        if (reader) readers.push(reader);
        if (tensor.dtype !== "string") job.total += byteSize(tensor);
        tensors.push(tensor);
      }
      return await save(tensors, job);
    } finally {
      job.end();
      for (const reader of readers) reader.release();
      releaseAll([...values.values()].filter((value) => value instanceof Tensor));
    }
  });
}

function load(session: SessionState, [firstId, uri, given, more]: Arguments): Promise<object[]> {
  const { objects, eager, transfers } = session;
  const names = decodeList(given, "names").map((name) => text(name, "a tensor's name"));
  const { device = null, listing } = optionsIn(more);
  objects.requireFree(firstId, names.length);
  return transfers.run((job) =>
    transfers.reading(text(uri), listing, job, async (checkpoint) => {
      const target = device === null ? undefined : await eager.devices.resolve(device);
      const stored = names.map((name) => tensorNamed(checkpoint, name));
      const tensors = await loadTensors(eager, stored, target, job);
      objects.bind(firstId, tensors);
      return tensors.map(({ dtype, shape, device }) => ({ dtype, shape, device }));
    }),
  );
}

function loadStrings(session: SessionState, [uri, name, options]: Arguments): Promise<object> {
  const { transfers } = session;
  return transfers.run((job) =>
    transfers.reading(text(uri), optionsIn(options).listing, job, async (checkpoint) => {
      const tensor = tensorNamed(checkpoint, text(name, "a tensor's name"));
      const read = async () => {
        if (tensor.dtype !== "string" || !tensor.strings)
          throw invalid(`it holds ${tensor.dtype}, not strings`, "dtype");
        await tensor.check?.(job);
        return tensor.strings(mostInlineBytes);
      };
      const strings = await read().catch(blaming(tensor.uri, tensor.name));
      const joined = Buffer.concat(strings);
      countReply(session, joined.length + 16 * strings.length);
      return {
        shape: tensor.shape,
        lengths: strings.map(({ length }) => length),
        bytes: new HostTensor("uint8", [joined.length], joined),
      };
    }),
  );
}

const handlers: Readonly<Record<string, Handler>> = {
  load_strings: loadStrings,

  inspect: (session, [uri, options]) =>
    session.transfers.run((job) =>
      session.transfers.reading(text(uri), null, job, async (checkpoint, listing) => {
        counted(session, [...checkpoint.tensors.keys()]);
        const tensors = [...checkpoint.tensors.values()].map(({ name, dtype, shape }) => ({
          name,
          dtype,
          shape,
        }));
        const { format, metadata } = checkpoint;
        const excluded = decodeList(optionsIn(options).exclude ?? [], "exclude");
        const names = namesToLoad(
          checkpoint,
          new Set(excluded.map((x) => text(x, "each of exclude"))),
        );
        counted(session, [...names, ...Object.entries(metadata).flat()]);
        return { uri: checkpoint.uri, format, listing, tensors, names, metadata };
      }),
    ),

  save(session, [uri, pairs, given]) {
    const options = optionsIn(given);
    const format = optional(options, "format", attr.choice(formats, ""));
    const shardBytes = optional(options, "shard_bytes", attr.size());
    const metadata = decodeMetadata(options.metadata ?? undefined);
    return saving(session, pairs, (tensors, job) =>
      saveCheckpoint(session.files, text(uri), tensors, { format, shardBytes, metadata }, job),
    );
  },

  list: async (session, [uri]) => counted(session, await session.files.list(text(uri))),

  glob: async (session, [pattern]) => counted(session, await session.files.glob(text(pattern))),

  async stat({ files }, [given]) {
    const uri = await files.resolve(text(given));
    const facts = await files.stat(uri).catch(nullIfMissing);
    if (facts) return { uri, kind: facts.kind, size: facts.size, signature: facts.signature };
    const [folder, name] = splitUri(uri);
    const others = await files.list(folder).catch(() => []);
    throw new StatusError("NOT_FOUND", `${uri}: it does not exist${suggesting(name, others)}`);
  },

  exist: ({ files, transfers }, [uris]) =>
    transfers.run(async (job) => {
      const statuses = [];
      for (const uri of decodeList(uris, "URIs")) {
        const [error] = await files.exist([text(uri)]);
        statuses.push(error && encodeError(error));
        await job.step();
      }
      return statuses;
    }),

  rename: ({ files }, [from, to]) => files.rename(text(from), text(to)).then(() => true),

  async delete({ files, transfers }, [uri, options]) {
    const recursive = optional(optionsIn(options), "recursive", attr.bool());
    await transfers.close();
    await files.remove(text(uri), { recursive });
    return true;
  },
};

export const storageCommands: Readonly<Record<string, Command>> = {
  ...commandsOf(handlers),
  load: { run: load, makes: ([, , names]) => lengthOf(names) },
};
