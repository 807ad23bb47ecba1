/** How the formats report a file that is not what it should be. */

import { StatusError } from "../core/status.ts";

export const damaged = (problem: string): StatusError => new StatusError("DATA_LOSS", problem);

/** Runs a library's parser, whose own errors say little to a user. */
export function parsing<T>(subject: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof StatusError ? error : damaged(`${subject} is malformed`);
  }
}
