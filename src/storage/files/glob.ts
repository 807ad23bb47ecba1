/** Matches names against `*`, `?`, `[a-z]`, `[^a]` and backslash escapes, in at most quadratic time. */

import { invalid, quote } from "../../core/status.ts";

type Token = "*" | ((character: string) => boolean);

export const hasWildcards = (pattern: string): boolean => /[*?[\\]/.test(pattern);

function inClass(body: string): Token {
  const negated = /^[!^]/.test(body);
  const ranges = [...body.slice(Number(negated)).matchAll(/\\?(.)(?:-\\?(.))?/gsu)];
  return (c) => ranges.some(([, low, high = low]) => low <= c && c <= high) !== negated;
}

function tokensOf(pattern: string): Token[] {
  return [...pattern.matchAll(/\[((?:\\.|[^\]\\])+)\]|\\(.)|./gsu)].map(([text, body, escaped]) => {
    if (body !== undefined) return inClass(body);
    if (text === "[" || text === "\\")
      throw invalid(`the pattern ${quote(pattern)} has an unfinished ${text}`);
    if (text === "*") return text;
    return (c: string) => text === "?" || c === (escaped ?? text);
  });
}

/** For one name, with no slash. */
export function matcherOf(pattern: string): (name: string) => boolean {
  const tokens = tokensOf(pattern);
  return (name) => {
    const characters = [...name];
    let [at, next] = [0, 0];
    let star: { at: number; next: number } | undefined;
    while (at < characters.length) {
      const token = tokens[next++];
      if (token === "*") star = { at, next };
      else if (token?.(characters[at])) at++;
      else if (star) [at, next] = [++star.at, star.next];
      else return false;
    }
    return tokens.slice(next).every((token) => token === "*");
  };
}
