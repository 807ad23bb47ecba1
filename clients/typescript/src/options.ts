/** Checks the object of options that ends a call. JavaScript itself would ignore a wrong one. */

import { invalid } from "./errors.ts";

/** Without `names`, the options are an op's attrs, whose names the server checks. */
export function optionsOf<T extends object>(
  action: string,
  given = {} as T,
  names?: readonly (keyof T & string)[],
): T {
  // Arrays are iterable, and tensors disposable.
  if (typeof given !== "object" || !given || Symbol.iterator in given || Symbol.dispose in given) {
    const example = names ? `{ ${names.join(", ")} }` : "{ name: value }";
    throw invalid(`${action}: options go in one last object, as in ${example}`);
  }
  const unknown = names && Object.keys(given).find((name) => !names.some((own) => own === name));
  if (unknown)
    throw invalid(`${action}: has no option "${unknown}"; its options are: ${names.join(", ")}`);
  return given;
}
