/** `map` and `filter`, which run a function on each element. */

import { createHash } from "node:crypto";
import type { HostTensor } from "../../core/host-tensor.ts";
import { shapesAgree } from "../../core/shape.ts";
import { byteSize, formatSpec } from "../../core/spec.ts";
import { invalid, type StatusError } from "../../core/status.ts";
import {
  type Cursor,
  type Element,
  heapBytesOfComponent,
  type Pass,
  type Recipe,
} from "./dataset.ts";
import type { ElementFunction } from "./element-function.ts";
import { Order } from "./order.ts";
import { after, derived, partOf } from "./places.ts";
import type { Structure } from "./structure.ts";
import { specsOf } from "./tensors.ts";

/** Several elements are queued before any is read, so that the device need not wait between them. */
const [mostAtOnce, mostBytesAtOnce] = [64, 8 << 20];

interface Stage {
  readonly name: string;
  readonly input: Recipe;
  readonly fn: ElementFunction;
  /** Present if the function draws. */
  readonly order?: Order;
  /** What takes an element's place, if anything does. It drops what it does not pass on. */
  replace(pass: Pass, element: Element, results: HostTensor[]): Element[];
}

/** Draws follow from the seed, the pass and the element's place, however the work is grouped. */
function firstKeyOf(pass: Pass, order: Order | undefined): bigint {
  if (!order) return 0n;
  const text = `draws ${order.seed} ${order.nextTurn(pass)}`;
  return createHash("sha256").update(text).digest().readBigUInt64LE();
}

/** `first` is the place of the cursor's first element. */
function running(stage: Stage, pass: Pass, cursor: Cursor, first: number): Cursor {
  const { name, input, fn, order } = stage;
  const [waiting, ready] = [[] as Element[], [] as Element[]];
  let [key, atOnce] = [firstKeyOf(pass, order) + BigInt(first), 1];
  let failure: StatusError | undefined;

  async function runWaiting(): Promise<void> {
    const outcome = await fn.run(pass, waiting, key);
    let largest = 1;
    for (const results of outcome.results) {
      const element = waiting.shift() as Element;
      const tensors = [...specsOf(input.components, element), ...results];
      largest = Math.max(
        largest,
        tensors.map(byteSize).reduce((a, b) => a + b),
      );
      ready.push(...stage.replace(pass, element, results));
      key++;
    }
    failure = outcome.failure?.within(name);
    const room = Math.min(mostBytesAtOnce, pass.available / 32);
    atOnce = Math.max(1, Math.min(mostAtOnce, 2 * atOnce, Math.floor(room / largest)));
  }

  return {
    async pull(most) {
      while (ready.length === 0) {
        if (failure) throw failure;
        if (waiting.length === 0) waiting.push(...(await cursor.pull(atOnce)));
        if (waiting.length === 0) break;
        await runWaiting();
      }
      return ready.splice(0, most);
    },
    close() {
      pass.drop([...waiting.splice(0), ...ready.splice(0)]);
      cursor.close();
    },
  };
}

function mapped(pass: Pass, element: Element, results: HostTensor[]): Element[] {
  const bytes = results.reduce((sum, result) => sum + result.bytes.length, 0);
  const heapBytes = heapBytesOfComponent * (results.length + 1);
  pass.drop([element]);
  pass.charge(bytes, heapBytes);
  const shapes = results.map(({ shape }) => shape);
  return [{ shapes, bytes, heapBytes, contents: (at) => results[at].bytes }];
}

/** `seed` is for a function that draws. */
export function map(
  whole: Recipe,
  fn: ElementFunction,
  structure: Structure,
  seed: string,
): Recipe {
  if (fn.outputs.length === 0) throw invalid("the function must return at least one tensor");
  const order = fn.draws ? new Order(seed) : undefined;
  const over = (input: Recipe, offset: number): Recipe =>
    derived(input, {
      structure,
      components: fn.outputs.map(({ dtype, shape }) => ({ dtype, shape })),
      order,
      isRandom: input.isRandom || fn.draws,
      part: input.part && ((start, end) => over(partOf(input, start, end), offset + start)),
      open(pass, turn, from = 0) {
        const stage = { name: "map", input, fn, order, replace: mapped };
        return running(stage, pass, input.open(pass, turn, from), offset + from);
      },
    });
  return over(whole, 0);
}

function kept(pass: Pass, element: Element, [verdict]: HostTensor[]): Element[] {
  if (verdict.shape.length > 0)
    throw invalid(`filter: the function must return a bool scalar, got ${formatSpec(verdict)}`);
  if (verdict.bytes[0] !== 0) return [element];
  pass.drop([element]);
  return [];
}

export function filter(input: Recipe, fn: ElementFunction, seed: string): Recipe {
  const [verdict, ...others] = fn.outputs;
  if (verdict?.dtype !== "bool" || !shapesAgree(verdict.shape, []) || others.length > 0) {
    const got = fn.outputs.map(formatSpec).join(" and ") || "nothing";
    throw invalid(`the function must return a bool scalar, got ${got}`);
  }
  const order = fn.draws ? new Order(seed) : undefined;
  const stage = { name: "filter", input, fn, order, replace: kept };
  const isRandom = input.isRandom || fn.draws;
  return derived(
    input,
    {
      order,
      isRandom,
      mayBeShorter: true,
      cannotBeSplit: input.cannotBeSplit || isRandom || input.part !== undefined,
      open: (pass, turn, from) =>
        after(pass, running(stage, pass, input.open(pass, turn), 0), from),
    },
    "filter",
  );
}
