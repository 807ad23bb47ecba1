/** Runs a decoder whose inputs and results have the names of Optimum's exports. Its cache stays on the device. */

import { releaseAll } from "../../../core/counted.ts";
import { HostTensor } from "../../../core/host-tensor.ts";
import { boundOf, formatSpec } from "../../../core/spec.ts";
import { quote, StatusError } from "../../../core/status.ts";
import { TimeSlice } from "../../../core/time-slice.ts";
import { runIn } from "../../../ops/context.ts";
import { slice } from "../../../ops/table/arrays/indexing.ts";
import { astype } from "../../../ops/table/arrays/structure.ts";
import type { EagerContext } from "../../../runtime/eager-context.ts";
import type { Handle } from "../../../runtime/handle.ts";
import { download } from "../../../runtime/transfer.ts";
import { dotted } from "../../../storage/functions/results.ts";
import type { Input, Published } from "../function.ts";
import { floatsOf } from "./floats.ts";

/** A long prompt is read in parts, since each of its tokens gets a row of logits. */
const mostAtOnce = 256;

const cachePrefix = "past_key_values.";
const plainInputs = ["input_ids", "attention_mask", "position_ids", "use_cache_branch"];
const lastPosition = { axes: [1], starts: [-1], stops: [null], steps: [1] };

const noDecoder = (why: string) =>
  new StatusError("FAILED_PRECONDITION", `the model cannot complete text: ${why}`);

export class Decoder {
  /** The most tokens that its specs allow. */
  readonly mostTokens: number;
  private readonly logits: number;
  /** For each input that is part of the cache, the result that replaces it, and its empty value. */
  private readonly cache = new Map<number, { result: number; empty: HostTensor }>();

  constructor(private readonly found: Published) {
    const { inputs, outputs, outputNames } = found;
    this.logits = outputNames.indexOf("logits");
    if (this.logits < 0 || (outputs[this.logits].shape?.length ?? 3) !== 3)
      throw noDecoder("it needs a result named logits, of shape [batch, tokens, vocabulary]");
    for (const [at, spec] of inputs.entries()) {
      if (plainInputs.includes(spec.name)) continue;
      if (!dotted(spec.name).startsWith(cachePrefix))
        throw noDecoder(`a prompt does not give the input ${quote(spec.name)}`);
      const name = `present.${dotted(spec.name).slice(cachePrefix.length)}`;
      const [result, sizes] = [outputNames.indexOf(name), spec.shape?.slice(1) ?? []];
      if (result < 0) throw noDecoder(`it has no result ${quote(name)}`);
      if (sizes.filter((size) => size === null).length !== 1)
        throw noDecoder(
          `${spec.name} must leave only its batch and length unknown, got ${formatSpec(spec)}`,
        );
      const empty = HostTensor.of(spec.dtype, [1, ...sizes.map((size) => size ?? 0)], []);
      this.cache.set(at, { result, empty });
    }
    const whole = this.cache.size > 0 ? ["attention_mask"] : plainInputs;
    this.mostTokens = Math.min(
      ...inputs.map(({ name }, at) => (whole.includes(name) ? boundOf(inputs, at, 1) : Infinity)),
    );
  }

  /** Gives the logits of what follows `tokens`, each time that the caller has added one to them. */
  async *logitsAfter(
    context: EagerContext,
    tokens: readonly number[],
  ): AsyncGenerator<Float32Array> {
    const { found, cache } = this;
    // The branch for a cache may take only one token.
    const isWhole =
      cache.size === 0 || found.inputs.some(({ name }) => name === "use_cache_branch");
    const [{ signal }, timeSlice] = [context, new TimeSlice()];
    let [past, read] = [new Map<number, Handle>(), 0];
    try {
      for (;;) {
        await timeSlice.yieldIfDue();
        signal.throwIfAborted();
        const end = isWhole ? tokens.length : Math.min(tokens.length, read + mostAtOnce);
        const results = await found.start(context, this.inputsFor(tokens, read, end, past));
        // With no other holder, the old cache is extended in place.
        releaseAll(past.values());
        past = new Map([...cache].map(([at, { result }]) => [at, results[result].retain()]));
        if (cache.size > 0) read = end;
        const logits = await this.lastLogits(context, results);
        if (end === tokens.length) yield logits;
      }
    } finally {
      releaseAll(past.values());
    }
  }

  /** Releases `results`, so that only what is needed of them is stored. */
  private async lastLogits(
    context: EagerContext,
    results: readonly Handle[],
  ): Promise<Float32Array> {
    const pick = () => [astype(slice(results[this.logits], lastPosition), { dtype: "float32" })];
    const [last] = await (async () => runIn(context, undefined, pick))().finally(() =>
      releaseAll(results),
    );
    try {
      await context.sync();
      return floatsOf(await download(context, last));
    } finally {
      last.release();
    }
  }

  private inputsFor(
    tokens: readonly number[],
    from: number,
    to: number,
    past: ReadonlyMap<number, Handle>,
  ): Input[] {
    return this.found.inputs.map(({ name, dtype, shape }, at) => {
      const row = (values: readonly number[]) => HostTensor.of(dtype, [1, values.length], values);
      if (name === "input_ids") return row(tokens.slice(from, to));
      if (name === "attention_mask") return row(Array(to).fill(1));
      if (name === "position_ids")
        return row(Array.from({ length: to - from }, (_, step) => from + step));
      if (name === "use_cache_branch")
        return HostTensor.of(dtype, shape?.map(() => 1) ?? [1], [from > 0]);
      return past.get(at) ?? (this.cache.get(at)?.empty as HostTensor);
    });
  }
}
