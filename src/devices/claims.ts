/** Each type of device's claims. Planning needs them in threads where no device is open. */

import type { Claims } from "../compiler/claims.ts";
import { cpuClaims } from "./cpu/claims.ts";

const byType: Readonly<Record<string, Claims>> = { CPU: cpuClaims };

export const claimsOf = (deviceType: string): Claims => byType[deviceType] ?? {};
