/** Reads how a model treats text from the files beside it, as transformers and sentence-transformers do. */

import type { Pooling, TextFile, TextOptions } from "../../../storage/functions/text-options.ts";

export interface Settings {
  /** The most tokens of a text, and of a prompt with its completion. */
  readonly textTokens: number;
  readonly contextTokens: number;
  readonly truncate: boolean;
  readonly pooling: Pooling;
  readonly normalize: boolean;
  /** Why the vectors of its tokens cannot be pooled here as sentence-transformers would. */
  readonly obstacle?: string;
  /** The tokens that end a completion. */
  readonly ends: readonly number[];
}

type Fields = Readonly<Record<string, unknown>>;

export function parsed({ files }: TextOptions, name: TextFile): Fields {
  try {
    return Object(JSON.parse(files[name]?.replace(/^\uFEFF/, "") ?? "{}"));
  } catch (error) {
    const isPointer = files[name]?.startsWith("version https://git-lfs");
    throw new Error(`${name} is ${isPointer ? "a Git LFS pointer" : `not JSON: ${error}`}`);
  }
}

/** Such as `bos_token`, by name. */
export function specialTokens(options: TextOptions): Record<string, string> {
  const all = {
    ...parsed(options, "special_tokens_map.json"),
    ...parsed(options, "tokenizer_config.json"),
  };
  return Object.fromEntries(
    Object.entries(all).flatMap(([name, token]) => {
      const text: unknown = Object(token).content ?? token;
      return name.endsWith("_token") && typeof text === "string" ? [[name, text]] : [];
    }),
  );
}

export function chatTemplate(options: TextOptions): string | undefined {
  const given =
    options.files["chat_template.jinja"] ?? parsed(options, "tokenizer_config.json").chat_template;
  const template = Array.isArray(given)
    ? given.find(({ name }) => name === "default")?.template
    : given;
  return typeof template === "string" ? template : undefined;
}

/** A file with no limit says 1e30. */
function least(...limits: unknown[]): number | undefined {
  const real = limits.filter(
    (x): x is number => Number.isInteger(x) && Number(x) > 0 && Number(x) < 2 ** 31,
  );
  return real.length > 0 ? Math.min(...real) : undefined;
}

const poolingNames: Readonly<Record<string, Pooling>> = {
  mean: "mean",
  mean_tokens: "mean",
  cls: "cls",
  cls_token: "cls",
  max: "max",
  max_tokens: "max",
  lasttoken: "last",
};

function poolingModes({ pooling_mode: named, ...flags }: Fields): string[] {
  if (named) return [named].flat().map(String);
  return Object.keys(flags).flatMap((flag) =>
    flags[flag] === true ? (/^pooling_mode_(.*)/.exec(flag)?.[1] ?? []) : [],
  );
}

/** The truncation and padding in tokenizer.json are whatever its last user set, and so are ignored. */
export function settingsOf(
  options: TextOptions,
  idOf: (token: string) => number | undefined,
): Settings {
  const read = (name: TextFile) => parsed(options, name);
  const [config, tokenizer] = [read("config.json"), read("tokenizer_config.json")];
  const positions = least(config.max_position_embeddings, config.n_positions);
  const sentences = least(read("sentence_bert_config.json").max_seq_length);
  const modules = Object.values(read("modules.json")).map((each) =>
    `${Object(each).type}`.split(".").at(-1),
  );
  const foreign = modules.find(
    (kind) => !["Transformer", "Pooling", "Normalize"].includes(kind ?? ""),
  );
  const [mode = "mean", ...more] = poolingModes(read("1_Pooling/config.json"));
  const pooling =
    more.length === 0 && Object.hasOwn(poolingNames, mode) ? poolingNames[mode] : undefined;
  const obstacle = foreign
    ? `a ${foreign} module`
    : pooling
      ? undefined
      : `pooling by ${[mode, ...more]}`;
  const ends = [
    read("generation_config.json").eos_token_id,
    config.eos_token_id,
    idOf(specialTokens(options).eos_token),
  ];
  return {
    textTokens:
      options.max_tokens ?? sentences ?? least(positions, tokenizer.model_max_length) ?? 512,
    contextTokens: options.max_tokens ?? positions ?? least(tokenizer.model_max_length) ?? 2048,
    truncate: options.truncate ?? true,
    pooling: options.pooling ?? pooling ?? "mean",
    normalize: options.normalize ?? (modules.length === 0 || modules.includes("Normalize")),
    obstacle: options.pooling ? undefined : obstacle?.slice(0, 200),
    ends: [...new Set(ends.flat().filter((id): id is number => Number.isInteger(id)))].slice(0, 64),
  };
}
