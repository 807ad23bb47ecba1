/** Continues a prompt, and gives the text as it comes. */

import type { EagerContext } from "../../../runtime/eager-context.ts";
import type { Decoder } from "./decoder.ts";
import { type Sampling, sample } from "./sampling.ts";
import type { Tokenizer } from "./tokenizer.ts";

export interface Completing extends Sampling {
  readonly prompt: readonly number[];
  readonly mostTokens: number;
  /** Texts that end the completion, and are left out of it. */
  readonly stops: readonly string[];
  /** Whether the text goes on from the prompt's, so that a space between them is kept. */
  readonly continues: boolean;
  emit(text: string): void | Promise<void>;
}

export interface Completed {
  readonly reason: "stop" | "length";
  readonly tokens: number;
}

/** A token's text depends on those before it: it may complete a character, or lose a leading space. */
class Detokenizer {
  private from: number;
  private done: number;

  constructor(
    private readonly decode: (lists: number[][]) => Promise<string[]>,
    private readonly tokens: readonly number[],
    context: number,
  ) {
    [this.from, this.done] = [Math.max(0, tokens.length - context), tokens.length];
  }

  /** The text of the tokens that have been added. Half a character is held back until the last. */
  async next(isLast: boolean): Promise<string> {
    const { tokens, from, done } = this;
    const [before, after] = await this.decode([tokens.slice(from, done), tokens.slice(from)]);
    if (after.length <= before.length || (after.endsWith("\uFFFD") && !isLast)) return "";
    [this.from, this.done] = [done, tokens.length];
    return after.slice(before.length);
  }
}

/** Where the longest end of `text` that could become a stop begins. */
function undecidedFrom(text: string, stops: readonly string[]): number {
  for (let at = 0; at < text.length; at++)
    if (stops.some((stop) => stop.startsWith(text.slice(at)))) return at;
  return text.length;
}

export async function complete(
  context: EagerContext,
  decoder: Decoder,
  tokenizer: Tokenizer,
  how: Completing,
): Promise<Completed> {
  const { ends } = await tokenizer.settings(context);
  const tokens = [...how.prompt];
  const detokenizer = new Detokenizer(
    (lists) => tokenizer.decode(context, lists),
    tokens,
    how.continues ? 8 : 0,
  );
  let [held, count] = ["", 0];
  if (how.mostTokens > 0) {
    for await (const logits of decoder.logitsAfter(context, tokens)) {
      const token = sample(logits, how, count++);
      const isEnd = ends.includes(token);
      const isLast = isEnd || count === how.mostTokens;
      if (!isEnd) tokens.push(token);
      held += await detokenizer.next(isLast);
      const stop = Math.min(...how.stops.map((each) => held.indexOf(each)).filter((at) => at >= 0));
      const sure = Math.min(
        stop,
        isLast || stop < Infinity ? held.length : undecidedFrom(held, how.stops),
      );
      if (sure > 0) await how.emit(held.slice(0, sure));
      held = held.slice(sure);
      if (isEnd || stop < Infinity) return { reason: "stop", tokens: count };
      if (isLast) break;
    }
  }
  return { reason: "length", tokens: count };
}
