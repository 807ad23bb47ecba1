/** The release checks, on the checkout in the working directory. Exits with 2 if any fails. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Argument, Command } from "commander";
import { type Check, isInstalled } from "./check.ts";
import { imageChecks } from "./image.ts";
import { installChecks } from "./installs/checks.ts";
import { pinChecks } from "./pins/checks.ts";
import { Release } from "./release.ts";
import { sizeChecks } from "./sizes.ts";

const gates: Record<string, (release: Release) => Check[]> = {
  pins: pinChecks,
  sizes: sizeChecks,
  installs: installChecks,
  image: imageChecks,
};

type Outcome = "passed" | "failed" | "skipped";

async function attempt(check: Check): Promise<[Outcome, string]> {
  const missing = check.needs?.find((program) => !isInstalled(program));
  if (missing) return [process.env.CI ? "failed" : "skipped", `${missing} is not installed`];
  try {
    return ["passed", await check.run()];
  } catch (error) {
    return ["failed", (error as Error).message];
  }
}

async function main(chosen: string[]): Promise<void> {
  const scratch = mkdtempSync(join(tmpdir(), "tensorwire-release-"));
  process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));
  process.once("SIGINT", () => process.exit(130));
  const release = new Release(process.cwd(), scratch);
  for (const gate of new Set(chosen)) {
    for (const check of gates[gate](release)) {
      const start = performance.now();
      const [outcome, findings] = await attempt(check);
      const seconds = Math.round((performance.now() - start) / 1000);
      console.log(`${outcome.padEnd(8)}${gate}, ${check.title} (${seconds} s): ${findings}`);
      if (outcome === "failed") process.exitCode = 2;
    }
  }
}

const names = Object.keys(gates);
await new Command("wheel-check")
  .addArgument(new Argument("[gates...]", "which to run").choices(names).default(names, "all"))
  .action(main)
  .parseAsync();
