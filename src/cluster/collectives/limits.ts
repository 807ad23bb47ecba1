/** `docs/cluster.md` lists these. */

export const mostMembers = 4096;
export const longestKey = 128;
/** For each session. */
export const mostGroups = 1024;
export const defaultSeconds = 120;
export const mostSeconds = 7 * 24 * 60 * 60;
export const longestContents = 1024;
