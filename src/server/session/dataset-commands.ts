/** The commands of datasets. `docs/datasets.md` is their reference. */

import { releaseAll } from "../../core/counted.ts";
import { invalid, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import { requireAtMost } from "../../storage/checkpoints/checkpoint.ts";
import { Dataset, Pass } from "../../storage/datasets/dataset.ts";
import { DatasetIterator } from "../../storage/datasets/iterator.ts";
import { loadOrders } from "../../storage/datasets/order.ts";
import { slicesOf } from "../../storage/datasets/slices.ts";
import { compressions } from "../../storage/datasets/snapshot/compression.ts";
import { loadDataset } from "../../storage/datasets/snapshot/load.ts";
import { saveDataset } from "../../storage/datasets/snapshot/save.ts";
import { mostParts, parseStructure } from "../../storage/datasets/structure.ts";
import { decodeFields, decodeList } from "../wire/tensors.ts";
import { type Command, commandsOf, type Handler, makingOne, option } from "./command.ts";
import { transformed } from "./dataset-transforms.ts";
import { noteOrigin } from "./origins.ts";
import type { SessionState } from "./state.ts";

function bound({ objects }: SessionState, id: unknown, dataset: Dataset): object {
  objects.bind(id, [dataset]);
  const { components, length, mayBeShorter } = dataset.recipe;
  const endless = length === Infinity;
  return { components, length: endless || (mayBeShorter && length > 0) ? null : length, endless };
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

  async dataset(session, args) {
    const [id, tensorIds, nesting, lengthIds] = args;
    const ids = decodeList(tensorIds, "tensors");
    const structure = parseStructure(nesting, ids.length);
    const values = new Map<unknown, Tensor>();
    const valueAt = (each: unknown): Tensor => {
      if (!values.has(each)) values.set(each, session.eagerTensor(each));
      return values.get(each) as Tensor;
    };
    try {
      const tensors = ids.map(valueAt);
      const lengths = decodeList(lengthIds ?? [], "lengths")
        .slice(0, ids.length)
        .map((each) => (each === null ? null : valueAt(each)));
      const made = await slicesOf(session.eager, tensors, structure, lengths);
      return bound(session, id, noteOrigin(made, ["dataset", ...args], values));
    } finally {
      releaseAll(values.values());
    }
  },

  async transform_dataset(session, args) {
    return bound(session, args[0], await transformed(session, args));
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
    noteOrigin(dataset, ["load_dataset", id, uri, given]);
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
      pass.end(dataset);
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
    if (order !== null) loadOrders(dataset.orders, dataset.recipe.outline, order);
    const made = new DatasetIterator(eager, dataset, position);
    objects.bind(id, [noteOrigin(made, ["iterate", id, datasetId], [[datasetId, dataset]])]);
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
