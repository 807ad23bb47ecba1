/** What a model that takes text is published with. The files stay text until a tokenizer reads them. */

import { attributed, invalid, quote } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";

/** By their paths in a Hugging Face repository. Only the first is needed. */
export const textFiles = [
  "tokenizer.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
  "config.json",
  "generation_config.json",
  "sentence_bert_config.json",
  "modules.json",
  "1_Pooling/config.json",
] as const;

export type TextFile = (typeof textFiles)[number];

export const poolings = ["mean", "cls", "max", "last"] as const;

export type Pooling = (typeof poolings)[number];

/** Each setting that is left out follows from the files. */
export interface TextOptions {
  readonly files: Readonly<Partial<Record<TextFile, string>>>;
  /** Of a text or, for a decoder, of a prompt and its completion. */
  readonly max_tokens?: number;
  /** If false, a longer text is refused. A prompt is never truncated. */
  readonly truncate?: boolean;
  readonly pooling?: Pooling;
  readonly normalize?: boolean;
}

const settings = {
  max_tokens: attr.positive(),
  truncate: attr.bool(),
  pooling: attr.choice(poolings, ""),
  normalize: attr.bool(),
};

export function parseTextOptions(
  given: unknown,
  inputNames: readonly string[],
): TextOptions | undefined {
  if (given === undefined || given === null) return undefined;
  if (!inputNames.includes("input_ids"))
    throw invalid(`a tokenizer needs an input named input_ids; they are ${inputNames.join(", ")}`);
  const { files: offered, ...others } = Object(given) as Record<string, unknown>;
  const files = Object.entries(Object(offered)).map(([name, text]) => [
    attributed("a tokenizer's file", () => attr.choice(textFiles, "").parse(name)),
    attributed(name, () => attr.string().parse(text)),
  ]);
  if (!files.some(([name]) => name === textFiles[0]))
    throw invalid(`a tokenizer needs its ${textFiles[0]}`);
  const chosen = Object.entries(others).flatMap(([name, value]) => {
    if (!Object.hasOwn(settings, name)) throw invalid(`text has no setting ${quote(name)}`);
    if (value === null || value === undefined) return [];
    return [[name, attributed(name, () => settings[name as keyof typeof settings].parse(value))]];
  });
  return { ...Object.fromEntries(chosen), files: Object.fromEntries(files) };
}
