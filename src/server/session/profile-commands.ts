/** The commands that time a session's kernels. */

import { endProfile, startProfile } from "../../runtime/inspection.ts";
import { commandsOf } from "./command.ts";
import { profileViews } from "./profile-views.ts";
import type { SessionState } from "./state.ts";

/** What the client has called the profile that is open. */
const names = new WeakMap<SessionState, unknown>();

export const profileCommands = commandsOf({
  async profile(session, [name]) {
    await startProfile(session.eager);
    if (typeof name === "number") names.set(session, name);
    return true;
  },

  end_profile(session) {
    names.delete(session);
    return endProfile(session.eager).then(profileViews);
  },

  async abandon_profile(session, [name]) {
    if (names.get(session) === name && names.delete(session)) await endProfile(session.eager);
  },
});
