/** The transformations of `transform_dataset`, and their options. */

import { type Counted, releaseAll } from "../../core/counted.ts";
import { asStatus, attributed, invalid } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { TracedFunction } from "../../ops/function.ts";
import { batch } from "../../storage/datasets/batching.ts";
import { Dataset, type Recipe } from "../../storage/datasets/dataset.ts";
import { ElementFunction, withPresentValues } from "../../storage/datasets/element-function.ts";
import { filter, map } from "../../storage/datasets/mapping.ts";
import type { Padding } from "../../storage/datasets/padding.ts";
import { prefetch } from "../../storage/datasets/prefetch.ts";
import { shuffle } from "../../storage/datasets/shuffling.ts";
import type { Seed } from "../../storage/datasets/splits.ts";
import { parseStructure } from "../../storage/datasets/structure.ts";
import { repeat, shard, skip, take } from "../../storage/datasets/transforms.ts";
import { decodeFields, decodeList, decodeTensor, type Fields } from "../wire/tensors.ts";
import { option } from "./command.ts";
import { noteOrigin } from "./origins.ts";
import { decodeSeed, drawSeed } from "./random-commands.ts";
import type { SessionState } from "./state.ts";

/** What a transformation may wait for. */
interface Needs {
  seed(): Promise<string>;
  function(): Promise<ElementFunction>;
}

type Transform = (input: Recipe, options: Fields, needs: Needs) => Recipe | Promise<Recipe>;

const dropsRemainder = (options: Fields) => option(options, "drop_remainder", attr.bool(), false);

const batched = (input: Recipe, options: Fields, paddings?: Padding[]): Recipe =>
  batch(input, option(options, "batch_size", attr.positive()), dropsRemainder(options), paddings);

function paddingsOf({ components }: Recipe, options: Fields): Padding[] {
  const [shapes, values] = ["shapes", "values"].map((name) => decodeList(options[name], name));
  if (shapes.length !== components.length || values.length !== components.length)
    throw invalid(`needs a shape and a value for each of ${components.length} components`);
  const multiple = option(options, "multiple", attr.positive(), 1);
  return shapes.map((shape, at) => ({
    shape: attributed("shapes", () => attr.partialShape().parse(shape)),
    value: decodeTensor(values[at]),
    multiple,
  }));
}

const transforms: Readonly<Record<string, Transform>> = {
  take: (input, options) => take(input, option(options, "count", attr.size())),
  skip: (input, options) => skip(input, option(options, "count", attr.size())),
  repeat: (input, options) =>
    repeat(input, option(options, "count", attr.optional(attr.size()), null) ?? Infinity),
  batch: (input, options) => batched(input, options),
  padded_batch: (input, options) => batched(input, options, paddingsOf(input, options)),
  prefetch: (input, options) => prefetch(input, option(options, "buffer_size", attr.positive())),
  shard: (input, options) =>
    shard(input, {
      count: option(options, "num_shards", attr.positive()),
      index: option(options, "index", attr.size()),
      dropRemainder: dropsRemainder(options),
    }),
  shuffle: async (input, options, needs) =>
    shuffle(input, {
      bufferSize: option(options, "buffer_size", attr.optional(attr.positive()), null),
      seed: await needs.seed(),
      reshuffle: option(options, "reshuffle", attr.bool(), true),
    }),
  async map(input, options, needs) {
    const fn = await needs.function();
    const structure = parseStructure(options.structure, fn.outputs.length);
    return map(input, fn, structure, fn.draws ? await needs.seed() : "");
  },
  async filter(input, _, needs) {
    const fn = await needs.function();
    return filter(input, fn, fn.draws ? await needs.seed() : "");
  },
};

/** The caller owns the result. */
export async function transformed(
  session: SessionState,
  args: readonly unknown[],
): Promise<Dataset> {
  const [{ eager, objects, splits }, [, inputId, name, given]] = [session, args];
  const input = objects.get(inputId, Dataset);
  const operands = new Map<unknown, Counted>([[inputId, input]]);
  const kind = attr.choice(Object.keys(transforms), "").parse(name);
  const options = decodeFields(given ?? {}, `the options of ${kind}`);
  const held: Counted[] = [input.retain()];
  let seed: Seed | undefined;
  const needs: Needs = {
    async seed() {
      const isDrawn = (options.seed ?? null) === null;
      seed = { value: isDrawn ? await drawSeed(session) : decodeSeed(options.seed), isDrawn };
      return `${seed.value}`;
    },
    function() {
      const fixed = withPresentValues(eager, objects.get(options.function, TracedFunction));
      held.push(fixed);
      operands.set(options.function, fixed);
      return ElementFunction.bind(eager, fixed, input.recipe.components);
    },
  };
  try {
    const make = async () => transforms[kind](input.recipe, options, needs);
    const recipe = await make().catch((error) => Promise.reject(asStatus(error).within(kind)));
    const made = input.derive(eager.account, recipe, held.slice(1));
    held.push(made);
    splits.derive(made, input, {
      // A map's draws move no element.
      seed: kind === "map" ? undefined : seed,
      repeats: kind === "repeat" && options.count !== 1,
      skips: kind === "skip" && !!options.count,
      shards: kind === "shard" && options.num_shards !== 1,
    });
    return noteOrigin(made.retain(), ["transform_dataset", ...args], operands, seed?.value);
  } finally {
    releaseAll(held);
  }
}
