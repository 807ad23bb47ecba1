/** The pin gate: what we run is exact and locked, and what clients ask for is bounded. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Check, failOn } from "../check.ts";
import type { Release } from "../release.ts";
import { goPinProblems } from "./go.ts";
import { clientPinProblems, serverPinProblems } from "./npm.ts";
import { readPythonPins } from "./python.ts";
import { readTorchPins, torchPinProblems } from "./torch.ts";

export function pinChecks({ checkout }: Release): Check[] {
  const json = (path: string) => JSON.parse(readFileSync(join(checkout, path), "utf8"));
  return [
    {
      title: "npm",
      async run() {
        const lock = json("package-lock.json");
        failOn([
          ...serverPinProblems(json("package.json"), lock),
          ...clientPinProblems(json("clients/typescript/package.json"), lock),
        ]);
        return "exact and locked; the client's ranges are bounded";
      },
    },
    {
      title: "Python",
      async run() {
        const { problems, pythons } = await readPythonPins(checkout);
        failOn(problems);
        return `one locked pin each on ${pythons.join(", ")}; the client's ranges are bounded`;
      },
    },
    {
      title: "PyTorch package",
      async run() {
        failOn(torchPinProblems(readTorchPins(checkout)));
        return "it takes this client, and the versions of PyTorch that are tested; its tests are locked";
      },
    },
    {
      title: "Go",
      needs: ["go"],
      async run() {
        failOn(await goPinProblems(join(checkout, "clients/go")));
        return "exact and locked";
      },
    },
  ];
}
