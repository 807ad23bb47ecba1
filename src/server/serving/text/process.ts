/**
 * The entry point of a process that runs one tenant's tokenizers and chat templates. Their patterns
 * and loops are a publisher's own, and may never end, or take all memory, which a thread would not contain.
 */

import { createContext, Script } from "node:vm";
import { Template } from "@huggingface/jinja";
import { Tokenizer } from "@huggingface/tokenizers";
import type { TextOptions } from "../../../storage/functions/text-options.ts";
import { mended } from "./mending.ts";
import { chatTemplate, parsed, type Settings, settingsOf, specialTokens } from "./settings.ts";

export interface Encoding {
  readonly ids: readonly number[];
  readonly types?: readonly number[];
  /** How many tokens there were, before those past the limit were cut. */
  readonly length: number;
}

const longestText = 1 << 24;

class Model {
  private readonly tokenizer: Tokenizer;
  private readonly lowersCase: boolean;
  private template: Template | undefined;

  constructor(private readonly options: TextOptions) {
    // Python's library reads nothing but tokenizer.json, so this one is given no more.
    this.tokenizer = new Tokenizer(mended(parsed(options, "tokenizer.json")), {});
    this.lowersCase = parsed(options, "sentence_bert_config.json").do_lower_case === true;
  }

  settings(): Settings {
    return settingsOf(this.options, (token) => this.tokenizer.token_to_id(token));
  }

  /** With the special tokens around each, which truncation keeps. */
  encode(texts: readonly string[], most: number): Encoding[] {
    const { post_processor: processor } = this.tokenizer;
    const framed = (tokens: string[]) => processor?.post_process(tokens, null, true) ?? { tokens };
    const added = framed([]).tokens.length;
    return texts.map((text) => {
      const all: string[] = this.tokenizer.tokenize(this.lowersCase ? text.toLowerCase() : text);
      const { tokens, token_type_ids: types } = framed(all.slice(0, Math.max(0, most - added)));
      return {
        ids: this.idsOf(tokens.slice(0, most)),
        types: types?.slice(0, most),
        length: all.length + added,
      };
    });
  }

  chat(messages: readonly object[], most: number): Encoding {
    const source = chatTemplate(this.options);
    if (source === undefined)
      throw new Error("it has no chat template; publish it with its tokenizer_config.json");
    this.template ??= new Template(source);
    const values = { ...specialTokens(this.options), messages, add_generation_prompt: true };
    const tokens: string[] = this.tokenizer.tokenize(this.template.render(values));
    return { ids: this.idsOf(tokens.slice(0, most)), length: tokens.length };
  }

  decode(lists: readonly (readonly number[])[]): string[] {
    const how = { skip_special_tokens: true, clean_up_tokenization_spaces: false };
    return lists.map((ids) => {
      // A model's last rows of logits may only round its size up.
      const known = ids.filter((id) => this.tokenizer.id_to_token(id) !== undefined);
      const text: string = known.length > 0 ? this.tokenizer.decode(known, how) : "";
      if (text.length > longestText) throw new Error(`its tokens make ${text.length} characters`);
      return text;
    });
  }

  private idsOf(tokens: readonly string[]): number[] {
    return tokens.map((token) => {
      const id = this.tokenizer.token_to_id(token) ?? this.tokenizer.model?.unk_token_id;
      if (Number.isSafeInteger(id)) return id as number;
      throw new Error(`the token ${JSON.stringify(token)} has no id`);
    });
  }
}

export type Jobs = Pick<Model, "settings" | "encode" | "chat" | "decode">;

export interface Request {
  readonly model: number;
  /** Its `TextOptions` in JSON, given the first time. */
  readonly options?: Buffer;
  /** Models to forget. */
  readonly dropped: readonly number[];
  readonly job: keyof Jobs;
  readonly args: readonly unknown[];
}

export type Reply = { readonly result: unknown } | { readonly error: string };

const timeout = Number(process.argv[2]);
const models = new Map<number, { options: Buffer; built?: Model }>();

/** A reply for each request of a message, or why there is none. */
export type Replies = readonly Reply[] | string;

function answer({ model, options, dropped, job, args }: Request): Reply {
  for (const each of dropped) models.delete(each);
  if (options) models.set(model, { options });
  try {
    const entry = models.get(model) as { options: Buffer; built?: Model };
    entry.built ??= new Model(JSON.parse(entry.options.toString()));
    return { result: Reflect.apply(entry.built[job], entry.built, args) };
  } catch (thrown) {
    return { error: `${Object(thrown).message}`.slice(0, 500) };
  }
}

// A script's timeout interrupts whatever it calls, a regular expression too.
const [script, scope] = [new Script("requests.map(answer)"), createContext({ answer })];

function repliesTo(requests: readonly Request[]): Replies {
  try {
    return script.runInContext(Object.assign(scope, { requests }), { timeout });
  } catch {
    return `it took more than ${timeout / 1e3} s`;
  }
}

process.on("message", (requests: Request[]) => process.send?.(repliesTo(requests)));

// A signal to the whole group must leave it to the server, which may still be answering.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});
