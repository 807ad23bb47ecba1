#!/usr/bin/env node

import { Command } from "commander";
import { StatusError } from "../core/status.ts";
import { version } from "../core/version.ts";
import { doctorCommand } from "./doctor.ts";
import { inspectCommand } from "./inspect.ts";
import { serveCommand } from "./serve.ts";
import { topCommand } from "./top.ts";

try {
  await new Command("tensorwire")
    .description("A tensor runtime behind HTTP and msgpack.")
    .version(version)
    .addCommand(serveCommand())
    .addCommand(topCommand())
    .addCommand(doctorCommand())
    .addCommand(inspectCommand())
    .parseAsync();
} catch (error) {
  if (!(error instanceof StatusError)) throw error;
  console.error(`tensorwire: ${error.message}`);
  process.exitCode = 1;
}
