/** The commands of datasets. `docs/datasets.md` is their reference. */

import { releaseAll } from "../../core/counted.ts";
import { attributed, invalid, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import { requireAtMost } from "../../storage/checkpoints/checkpoint.ts";
import { Dataset, Pass, type Recipe } from "../../storage/datasets/dataset.ts";
import { DatasetIterator } from "../../storage/datasets/iterator.ts";
import { loadOrders } from "../../storage/datasets/order.ts";
import { slicesOf } from "../../storage/datasets/slices.ts";
import { compressions } from "../../storage/datasets/snapshot/compression.ts";
import { loadDataset } from "../../storage/datasets/snapshot/load.ts";
import { saveDataset } from "../../storage/datasets/snapshot/save.ts";
import type { Seed } from "../../storage/datasets/splits.ts";
import { mostParts, parseStructure } from "../../storage/datasets/structure.ts";
import { batch, repeat, shuffle, skip, take } from "../../storage/datasets/transforms.ts";
import { decodeFields, decodeList, type Fields } from "../wire/tensors.ts";
import { type Command, commandsOf, type Handler, makingOne, option } from "./command.ts";
import { decodeSeed, drawSeed } from "./random-commands.ts";
import type { SessionState } from "./state.ts";

const transforms: Readonly<Record<string, (input: Recipe, options: Fields) => Recipe>> = {
  take: (input, options) => take(input, option(options, "count", attr.size())),
  skip: (input, options) => skip(input, option(options, "count", attr.size())),
  repeat: (input, options) =>
    repeat(input, option(options, "count", attr.optional(attr.size()), null) ?? Infinity),
  batch: (input, options) =>
    batch(
      input,
      option(options, "batch_size", attr.positive()),
      option(options, "drop_remainder", attr.bool(), false),
    ),
  shuffle: (input, options) =>
    shuffle(input, {
      bufferSize: option(options, "buffer_size", attr.optional(attr.positive()), null),
      seed: `${options.seed}`,
      reshuffle: option(options, "reshuffle", attr.bool(), true),
    }),
};

async function seedOf(session: SessionState, given: unknown): Promise<Seed> {
  const isDrawn = given === null;
  return { value: isDrawn ? await drawSeed(session) : decodeSeed(given), isDrawn };
}

function bound({ objects }: SessionState, id: unknown, dataset: Dataset): object {
  objects.bind(id, [dataset]);
  const { components, length } = dataset.recipe;
  return { components, length: length === Infinity ? null : length };
}

/** A reply can be lost to an interruption, and the elements must not go with it. */
const latestReplies = new WeakMap<DatasetIterator, { firstId: unknown; reply: object }>();

async function next(
  { objects, eager, contexts }: SessionState,
  [firstId, id, given]: readonly unknown[],
): Promise<object> {
  if (contexts.isTracing) {
    const message = "a dataset cannot be iterated while tracing; pass its elements to the function";
    throw new StatusError("FAILED_PRECONDITION", message);
  }
  const options = decodeFields(given ?? {}, "the options of next");
  const iterator = objects.get(id, DatasetIterator);
  const latest = latestReplies.get(iterator);
  if (latest && latest.firstId === firstId) return latest.reply;
  const width = iterator.dataset.recipe.components.length;
  const most = Math.min(option(options, "most", attr.positive(), 1), Math.ceil(mostParts / width));
  objects.requireFree(firstId, most * width);
  const { signal } = eager;
  iterator.retain();
  try {
    const isPlaced = options.device !== undefined && options.device !== null;
    const target = isPlaced ? await eager.devices.resolve(options.device) : eager.devices.preferred;
    const { elements, isLast } = await iterator.next(most, signal, target);
    const shapes = elements.map((tensors) => tensors.map(({ shape }) => shape));
    try {
      objects.bind(firstId, elements.flat());
    } catch (error) {
      iterator.stop(error as StatusError);
      throw error;
    }
    const reply = { shapes, device: target.name, done: isLast };
    latestReplies.set(iterator, { firstId, reply });
    return reply;
  } finally {
    iterator.release();
  }
}

const handlers: Readonly<Record<string, Handler>> = {
  next,

  async dataset(session, [id, tensorIds, nesting]) {
    const ids = decodeList(tensorIds, "tensors");
    const structure = parseStructure(nesting, ids.length);
    const tensors: Tensor[] = [];
    try {
      for (const each of ids) tensors.push(session.eagerTensor(each));
      return bound(session, id, await slicesOf(session.eager, tensors, structure));
    } finally {
      releaseAll(tensors);
    }
  },

  async transform_dataset(session, [id, inputId, name, given]) {
    const kind = attr.choice(Object.keys(transforms), "").parse(name);
    const options = decodeFields(given ?? {}, `the options of ${kind}`);
    const seed = kind === "shuffle" ? await seedOf(session, options.seed ?? null) : undefined;
    const input = session.objects.get(inputId, Dataset);
    const recipe = attributed(kind, () =>
      transforms[kind](input.recipe, { ...options, seed: seed?.value }),
    );
    const made = input.derive(session.eager.account, recipe);
    try {
      const repeats = kind === "repeat" && options.count !== 1;
      session.splits.derive(made, input, {
        seed,
        repeats,
        skips: kind === "skip" && !!options.count,
      });
      return bound(session, id, made.retain());
    } finally {
      made.release();
    }
  },

  async load_dataset(session, [id, uri, given]) {
    const { files, eager } = session;
    const options = decodeFields(given ?? {}, "the options of load");
    const excluded = option(options, "exclude", attr.list(attr.string(), ""), []);
    requireAtMost(excluded.length, mostParts, "parts to exclude");
    const dataset = await loadDataset(
      files,
      attr.string().parse(uri),
      eager.account,
      eager.signal,
      excluded,
    );
    return { ...bound(session, id, dataset), structure: dataset.recipe.structure };
  },

  async save_dataset({ objects, files, eager, transfers }, [id, uri, given]) {
    const options = decodeFields(given ?? {}, "the options of save");
    const choices = attr.optional(attr.choice(compressions, ""));
    const compression = option(options, "compression", choices, null);
    const dataset = objects.get(id, Dataset).retain();
    const pass = new Pass(eager.account, eager.signal);
    try {
      await transfers.run((progress) =>
        saveDataset(files, attr.string().parse(uri), dataset.recipe, pass, {
          compression,
          progress,
        }),
      );
      return true;
    } finally {
      pass.close();
      dataset.release();
    }
  },

  iterate({ objects, eager }, [id, datasetId, given]) {
    const options = decodeFields(given ?? {}, "the options of iterate");
    const dataset = objects.get(datasetId, Dataset);
    const position = option(options, "position", attr.size(), 0);
    const order = option(options, "order", attr.optional(attr.string()), null);
    if (position > dataset.recipe.length)
      throw invalid(`the position is ${position}, of ${dataset.recipe.length} elements`);
    objects.requireFree(id, 1);
    if (order !== null) loadOrders(dataset.orders, order);
    objects.bind(id, [new DatasetIterator(eager, dataset, position)]);
    return order === null ? undefined : true;
  },

  iterator_order: ({ objects }, [id]) => objects.get(id, DatasetIterator).order,
};

export const datasetCommands: Readonly<Record<string, Command>> = {
  ...commandsOf(handlers),
  dataset: makingOne(handlers.dataset),
  transform_dataset: makingOne(handlers.transform_dataset),
  load_dataset: makingOne(handlers.load_dataset),
  iterate: makingOne(handlers.iterate),
};
