/** Runs a model on texts, each as if alone. Texts share a batch, padded if the graph shows that to be harmless. */

import { releaseAll } from "../../../core/counted.ts";
import { isFloat } from "../../../core/dtype.ts";
import { HostTensor } from "../../../core/host-tensor.ts";
import { boundOf, byteSize } from "../../../core/spec.ts";
import { invalid, quote, StatusError } from "../../../core/status.ts";
import type { EagerContext } from "../../../runtime/eager-context.ts";
import { download } from "../../../runtime/transfer.ts";
import { requireInline } from "../../session/state.ts";
import { Batcher, type Call, mostInBatch } from "../batcher.ts";
import type { Published } from "../function.ts";
import { rowsOf } from "../rows.ts";
import { areFinite, floatsOf } from "./floats.ts";
import type { Encoding } from "./process.ts";
import type { Tokenizer } from "./tokenizer.ts";

export const mostTexts = 2048;

/** Past this many tokens, a larger batch is no faster. */
const mostBatchTokens = 1024;

/** A run reads all the weights, which takes about as long as this many tokens, or as many of padding. */
const runCost = 32;

/** For each input, its value at one of a text's tokens. Padding is 0 in all. */
const inputValues: Readonly<Record<string, (text: Encoding, at: number) => number>> = {
  input_ids: ({ ids }, at) => ids[at],
  attention_mask: () => 1,
  token_type_ids: ({ types }, at) => types?.[at] ?? 0,
  position_ids: (_, at) => at,
};

const lengthOf = ({ item }: { item: Encoding }): number => item.ids.length;

/** The first `length` entries of a row's axis 1. */
function trimmed({ dtype, shape, bytes }: HostTensor, length: number): HostTensor {
  const kept = { dtype, shape: shape.with(1, length) };
  return new HostTensor(dtype, kept.shape, bytes.subarray(0, byteSize(kept)));
}

export class Encoder {
  private byPosition: boolean[] | null | undefined;
  private readonly batcher = new Batcher<Encoding, HostTensor[]>({
    choose: (waiting) => this.choose(waiting),
    alone: (context, text) => this.run(context, this.inputsFor([text])),
    together: (context, texts) => this.together(context, texts),
  });

  /** It reads only the results that are `wanted`. */
  constructor(
    private readonly found: Published,
    private readonly tokenizer: Tokenizer,
    private readonly wanted: readonly number[],
  ) {
    const other = found.inputs.find(({ name }) => !Object.hasOwn(inputValues, name));
    if (other)
      throw new StatusError(
        "FAILED_PRECONDITION",
        `a text does not give the input ${quote(other.name)}`,
      );
  }

  /** A text may be given as its tokens. */
  async encode(
    { context }: Call,
    texts: readonly string[] | readonly number[][],
  ): Promise<Encoding[]> {
    if (texts.length === 0 || texts.length > mostTexts)
      throw invalid(`needs from 1 to ${mostTexts} texts, got ${texts.length}`);
    const { inputs } = this.found;
    const { textTokens, truncate } = await this.tokenizer.settings(context);
    const most = Math.min(textTokens, ...inputs.map((_, at) => boundOf(inputs, at, 1)));
    const isText = typeof texts[0] === "string";
    const encodings = isText
      ? await this.tokenizer.encode(context, texts as string[], most)
      : (texts as number[][]).map((ids) => ({ ids, length: ids.length }));
    for (const [at, { length }] of encodings.entries()) {
      if (length === 0) throw invalid(`text ${at} has no tokens`);
      if (length > most && !(truncate && isText))
        throw invalid(`text ${at} can have at most ${most} tokens, got ${length}`);
    }
    return encodings;
  }

  /** Gives what `reduce` makes of each text's results, so that those need not all be kept. */
  async map<T>(
    call: Call,
    texts: readonly Encoding[],
    reduce: (results: HostTensor[]) => T,
  ): Promise<T[]> {
    if (this.byPosition === undefined) this.byPosition = await this.paddingAllowed(call.context);
    const order = [...texts.keys()].sort((a, b) => texts[a].ids.length - texts[b].ids.length);
    const reduced: T[] = [];
    const submit = async (at: number) => {
      const { length } = texts[at].ids;
      const specs = this.found.inputs.map(({ dtype }) => ({ dtype, shape: [1, length] }));
      const mayShare = async () => (await this.found.resultsByRow(specs)) !== null;
      const kind = this.byPosition ? "padded" : `${length}`;
      reduced[at] = reduce(await this.batcher.submit(call, texts[at], kind, mayShare));
    };
    // A few at a time, so that a long list keeps no other caller waiting.
    for (let from = 0; from < order.length; from += mostInBatch) {
      const outcomes = await Promise.allSettled(order.slice(from, from + mostInBatch).map(submit));
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    }
    return reduced;
  }

  private async paddingAllowed(context: EagerContext): Promise<boolean[] | null> {
    const { found, wanted } = this;
    // An overflow in the padding may reach the text's own results, and shows only in floats.
    if (!wanted.every((at) => isFloat(found.outputs[at].dtype))) return null;
    const args = found.inputs.map(({ name, dtype }) => {
      const uniform = name === "attention_mask" ? 1 : undefined;
      return { dtype, shape: [1, 1], axis: 1, padding: 0, uniform };
    });
    return found.resultsByPosition(context, args);
  }

  /** Cuts the texts, in order of length, into the batches that cost least. */
  private choose<T extends { readonly item: Encoding }>(waiting: readonly T[]): T[][] {
    const sorted = waiting.toSorted((a, b) => lengthOf(a) - lengthOf(b));
    const best = [{ cost: 0, from: 0 }];
    for (let end = 1; end <= sorted.length; end++) {
      const length = lengthOf(sorted[end - 1]);
      const most = Math.max(1, Math.min(end, this.found.mostRows, mostBatchTokens / length));
      best[end] = { cost: Infinity, from: 0 };
      for (let rows = 1; rows <= most; rows++) {
        const cost = best[end - rows].cost + runCost + rows * length;
        if (cost < best[end].cost) best[end] = { cost, from: end - rows };
      }
    }
    const batches: T[][] = [];
    for (let end = sorted.length; end > 0; end = best[end].from)
      batches.unshift(sorted.slice(best[end].from, end));
    return batches;
  }

  private inputsFor(texts: readonly Encoding[]): HostTensor[] {
    const length = Math.max(...texts.map(({ ids }) => ids.length));
    return this.found.inputs.map(({ name, dtype }) => {
      const values = texts.flatMap((text) =>
        Array.from({ length }, (_, at) => (at < text.ids.length ? inputValues[name](text, at) : 0)),
      );
      return HostTensor.of(dtype, [texts.length, length], values);
    });
  }

  private async run(context: EagerContext, given: readonly HostTensor[]): Promise<HostTensor[]> {
    const all = await this.found.start(context, given);
    const results = this.wanted.map((at) => all[at].retain());
    releaseAll(all);
    try {
      requireInline(results);
      return await Promise.all(results.map((result) => download(context, result)));
    } finally {
      releaseAll(results);
    }
  }

  private async together(
    context: EagerContext,
    texts: readonly Encoding[],
  ): Promise<HostTensor[][]> {
    const given = this.inputsFor(texts);
    const [results, byRow] = await Promise.all([
      this.run(context, given),
      this.found.resultsByRow(given),
    ]);
    if (!byRow) throw invalid("its rows may affect each other");
    return texts.map(({ ids: { length } }, row) =>
      this.wanted.map((output, at) => {
        const own = byRow[output] ? rowsOf(results[at], row, 1) : results[at];
        if (length === given[0].shape[1]) return own;
        const result = this.byPosition?.[output] ? trimmed(own, length) : own;
        if (!areFinite(floatsOf(result))) throw invalid("its padding may have overflowed");
        return result;
      }),
    );
  }
}
