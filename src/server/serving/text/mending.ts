/**
 * The JavaScript tokenizers differ from the reference ones, in Rust, in a few of their steps. This
 * rewrites those steps of a tokenizer.json as others that give the reference's tokens.
 */

type Step = Readonly<Record<string, unknown>>;

const replace = (Regex: string, content: string): Step => ({
  type: "Replace",
  pattern: { Regex },
  content,
});

const split = (Regex: string, behavior = "Isolated", invert = false): Step => ({
  type: "Split",
  pattern: { Regex },
  behavior,
  invert,
});

const escaped = (text: string): string =>
  [...text].map((each) => `\\x{${each.codePointAt(0)?.toString(16)}}`).join("");

/** JavaScript writes a word's last sigma in another way. */
const sigma = replace("Σ", "σ");

const rareChinese =
  "[\\x{20000}-\\x{2A6DF}\\x{2A700}-\\x{2B81F}\\x{2B920}-\\x{2CEAF}\\x{2F800}-\\x{2FA1F}]";
const punctuation = "[\\p{P}!-/:-@\\[-`{-~]";

function normalizer(step: Step): Step {
  const sequence = (normalizers: Step[]) => ({ type: "Sequence", normalizers });
  if (step.type === "Sequence") return sequence((step.normalizers as Step[]).map(normalizer));
  if (step.type === "Lowercase") return sequence([sigma, step]);
  if (step.type !== "BertNormalizer") return step;
  const spaced = replace(`(?=${rareChinese})|(?<=${rareChinese})`, " ");
  return sequence([
    ...(step.lowercase ? [sigma] : []),
    ...(step.handle_chinese_chars ? [spaced] : []),
    step,
  ]);
}

/** The library knows only two of the things that can become of a delimiter. */
function splitting(pattern: string, behavior: unknown, isOneCharacter: boolean): Step {
  if (behavior === "Isolated" || behavior === "Removed") return split(pattern, behavior);
  if (behavior === "Contiguous") return split(`(?:${pattern})+`);
  if (isOneCharacter) return split(`(?${behavior === "MergedWithPrevious" ? "<" : ""}=${pattern})`);
  throw new Error(`a Split that is ${behavior} can only be at one character`);
}

function preTokenizer(step: Step): Step {
  const { type, behavior = "Isolated" } = step;
  if (type === "Sequence")
    return { type, pretokenizers: (step.pretokenizers as Step[]).map(preTokenizer) };
  if (type === "Digits") return split(step.individual_digits ? "\\p{N}" : "\\p{N}+");
  if (type === "Punctuation") return splitting(punctuation, behavior, true);
  if (type === "Whitespace") {
    const word = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\x{200C}\\x{200D}";
    return split(`[${word}]+|[^${word}\\s]+`, "Removed", true);
  }
  if (type === "Metaspace") {
    const marking = step.add_prefix_space === false ? { ...step, prepend_scheme: "never" } : step;
    if (step.split === false) return marking;
    const words = splitting(escaped(`${step.replacement}`), "MergedWithNext", true);
    return { type: "Sequence", pretokenizers: [marking, words] };
  }
  if (type !== "Split" || step.invert) return step;
  const { String: text, Regex } = step.pattern as { String?: string; Regex: string };
  if (text === undefined) return splitting(Regex, behavior, false);
  return splitting(escaped(text), behavior, [...text].length === 1);
}

export function mended(file: Step): Step {
  const { normalizer: first, pre_tokenizer: second } = file as Record<string, Step | null>;
  return {
    ...file,
    normalizer: first && normalizer(first),
    pre_tokenizer: second && preTokenizer(second),
  };
}
