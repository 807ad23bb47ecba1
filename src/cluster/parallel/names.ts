/** A parallel device is named by its components, as in `parallel(CPU:0, /task:1/CPU:0)`. */

import { invalid, quote } from "../../core/status.ts";

export const mostComponents = 1024;
const deepestNesting = 8;
const longestName = 64 * mostComponents;

export const parallelName = (components: readonly string[]): string =>
  `parallel(${components.join(",")})`;

export const isParallelName = (name: string): boolean => /^parallel\s*\(/i.test(name);

/** A component that is parallel itself stays whole. */
export function componentsOf(name: string): string[] {
  const misnamed = () =>
    invalid(`a parallel device is named as in "parallel(CPU:0, CPU:1)", got ${quote(name)}`);
  if (!isParallelName(name) || !name.endsWith(")")) throw misnamed();
  if (name.length > longestName || name.split(",").length > mostComponents)
    throw invalid(`a parallel device can have at most ${mostComponents} components`);
  const components = [""];
  let depth = 1;
  for (const letter of name.slice(name.indexOf("(") + 1, -1)) {
    depth += Number(letter === "(") - Number(letter === ")");
    if (depth === 0) throw misnamed();
    if (depth > deepestNesting)
      throw invalid(`parallel devices can nest at most ${deepestNesting} deep`);
    if (letter === "," && depth === 1) components.push("");
    else components[components.length - 1] += letter;
  }
  if (depth > 1 || components.some((component) => !component.trim())) throw misnamed();
  return components.map((component) => component.trim());
}
