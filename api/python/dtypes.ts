/** Writes the Python client's dtypes, and how they promote, from the server's own rules. */

import { complexOf, dtypes, isInexact, promote } from "../../src/core/dtype.ts";
import { exporting, moduleSource } from "./source.ts";

export function dtypeModule(): string {
  const constants = dtypes.map((name) =>
    name === "bfloat16"
      ? `${name} = DType("${name}", "float32")`
      : `${name}: DType = SharedDType("${name}")`,
  );
  const rows = dtypes.map((a) => `${a}: {${dtypes.map((b) => `${b}: ${promote(a, b)}`)}}`);
  const complex = dtypes.filter(isInexact).map((dtype) => `${dtype}: ${complexOf(dtype)}`);
  const passedOn = ["BY_NAME", "DType", "DTypeLike", "as_dtype"].map((x) => `${x} as ${x}`);
  return moduleSource(
    "The element types.",
    [`from ._dtype import SharedDType, ${passedOn}`],
    [
      exporting(["DType", ...dtypes]),
      constants.join("\n"),
      `# The narrowest complex dtype that holds each.\nCOMPLEX_OF = {${complex}}`,
      `# The dtype that an op such as \`add\` gives for a pair.\nPROMOTED = {${rows}}`,
    ],
  );
}
