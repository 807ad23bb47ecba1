/** What all transformations share: deriving a recipe, starting part of the way in, and cutting. */

import { invalid } from "../../core/status.ts";
import type { Cursor, Pass, Recipe } from "./dataset.ts";

const mostTransforms = 256;

/** `step` joins the outline, if the transformation changes which element a position stands for. */
export function derived(
  input: Recipe,
  changes: Partial<Recipe> & Pick<Recipe, "open">,
  step?: string,
): Recipe {
  if (input.depth >= mostTransforms)
    throw invalid(`a dataset can have at most ${mostTransforms} transformations`);
  const outline = step ? `${input.outline}, ${step}` : input.outline;
  return { ...input, part: undefined, ...changes, outline, depth: input.depth + 1 };
}

/** For a cursor that can only start at its beginning: drops its first elements. */
export function after(pass: Pass, cursor: Cursor, count = 0): Cursor {
  if (count === 0) return cursor;
  let left = count;
  return {
    async pull(most) {
      while (left > 0) {
        const skipped = await cursor.pull(left);
        if (skipped.length === 0) return [];
        pass.drop(skipped);
        left -= skipped.length;
      }
      return cursor.pull(most);
    },
    close: () => cursor.close(),
  };
}

/** `open`, from any place. At the end, the last element is read, so that every turn is counted. */
export function openAt(recipe: Recipe, pass: Pass, turn: number | undefined, from: number): Cursor {
  if (from < recipe.length || recipe.length === 0)
    return recipe.open(pass, turn, Math.min(from, recipe.length));
  return after(pass, recipe.open(pass, turn, recipe.length - 1), 1);
}

/** The elements at these places of each pass. */
export function places(input: Recipe, start: number, end: number): Recipe {
  return {
    ...input,
    length: end - start,
    open(pass, turn, from = 0) {
      let at = start + from;
      const cursor = openAt(input, pass, turn, at);
      // With nothing to cut off, the source gets to check its own end.
      const last = end === input.length ? Infinity : end;
      return {
        async pull(most) {
          const elements = at < last ? await cursor.pull(Math.min(most, last - at)) : [];
          at += elements.length;
          return elements;
        },
        close: () => cursor.close(),
      };
    },
  };
}

/** As `Recipe.part`, for any recipe. Bounds past the end are clipped. */
export function partOf(input: Recipe, from: number, to: number): Recipe {
  const [start, end] = [Math.min(from, input.length), Math.min(to, input.length)];
  if (start === 0 && end === input.length) return input;
  const { length, open } = input.part?.(start, end) ?? places(input, start, end);
  const part = input.part && ((a: number, b: number) => partOf(input, start + a, start + b));
  return { ...input, length, open, part };
}
