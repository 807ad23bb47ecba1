/** A published function that has a tokenizer, in the three ways that it can be used. */

import { HostTensor } from "../../../core/host-tensor.ts";
import { formatSpec } from "../../../core/spec.ts";
import { invalid, StatusError } from "../../../core/status.ts";
import { requireInline } from "../../session/state.ts";
import type { Call } from "../batcher.ts";
import type { Published } from "../function.ts";
import { joined, widest } from "../rows.ts";
import { Decoder } from "./decoder.ts";
import { Encoder } from "./encoder.ts";
import { normalized, pooled } from "./pooling.ts";
import type { Tokenizer } from "./tokenizer.ts";

/** The results that an embedding comes from, best first. Failing these, it is the first result. */
const embeddingNames = ["sentence_embedding", "last_hidden_state", "token_embeddings"];

const unfit = (message: string) => new StatusError("FAILED_PRECONDITION", message);

const models = new WeakMap<Published, TextModel>();

export class TextModel {
  private encoder: Encoder | undefined;
  private embedder: Encoder | undefined;
  private knownDecoder: Decoder | undefined;

  private constructor(
    private readonly found: Published,
    readonly tokenizer: Tokenizer,
  ) {}

  static of(found: Published): TextModel {
    const { tokenizer } = found;
    if (!tokenizer) throw unfit("the model takes no text; publish it with its tokenizer");
    const model = models.get(found) ?? new TextModel(found, tokenizer);
    models.set(found, model);
    return model;
  }

  get decoder(): Decoder {
    this.knownDecoder ??= new Decoder(this.found);
    return this.knownDecoder;
  }

  /** The function's results, with a row for each text. Those of a shorter text end in zeros. */
  async results(call: Call, texts: readonly string[]): Promise<HostTensor[]> {
    const { found, tokenizer } = this;
    this.encoder ??= new Encoder(found, tokenizer, [...found.outputs.keys()]);
    const seen: HostTensor[] = [];
    const each = await this.encoder.map(call, await this.encoder.encode(call, texts), (results) => {
      seen.push(...results);
      requireInline(seen);
      return results.map((x) => (x.shape.length > 0 ? x : new HostTensor(x.dtype, [1], x.bytes)));
    });
    const columns = found.outputs.map((_, at) => each.map((results) => results[at]));
    const rowsIn = (parts: HostTensor[]) => parts.reduce((sum, { shape }) => sum + shape[0], 0);
    requireInline(
      columns.map((parts) => ({ dtype: parts[0].dtype, shape: widest(parts, rowsIn(parts)) })),
    );
    return columns.map(joined);
  }

  /** With `dimensions`, each vector is cut to so many before it is normalised. */
  async embed(
    call: Call,
    texts: readonly string[] | readonly number[][],
    dimensions?: number,
  ): Promise<{ vectors: Float32Array[]; tokens: number }> {
    const { found, tokenizer } = this;
    const [output = 0] = embeddingNames
      .map((name) => found.outputNames.indexOf(name))
      .filter((at) => at >= 0);
    const name = found.outputNames[output];
    if (name === undefined || name === "logits")
      throw unfit(
        `the model gives no embeddings: it needs a result named ${embeddingNames.join(" or ")}`,
      );
    const { pooling, normalize, obstacle } = await tokenizer.settings(call.context);
    this.embedder ??= new Encoder(found, tokenizer, [output]);
    const encodings = await this.embedder.encode(call, texts);
    const vectors = await this.embedder.map(call, encodings, ([result]) => {
      const [rank, width] = [result.shape.length, result.shape.at(-1) ?? 0];
      if ((rank !== 2 && rank !== 3) || result.shape[0] !== 1 || width === 0)
        throw unfit(`${name} must have a vector for each text or token, got ${formatSpec(result)}`);
      if (rank === 3 && obstacle)
        throw unfit(
          `its files ask for ${obstacle}; make that part of the function, as the result sentence_embedding`,
        );
      if ((dimensions ?? 0) > width)
        throw invalid(`dimensions can be at most ${width}, got ${dimensions}`);
      requireInline([{ dtype: "float32", shape: [texts.length, dimensions ?? width] }]);
      const vector = pooled(result, pooling).subarray(0, dimensions);
      return Float32Array.from(normalize ? normalized(vector) : vector);
    });
    return { vectors, tokens: encodings.reduce((sum, { ids }) => sum + ids.length, 0) };
  }
}
