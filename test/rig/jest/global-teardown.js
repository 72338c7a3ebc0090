import { rmSync } from 'node:fs';

export default function removeScratch() {
  rmSync(process.env.LASTCALL_RIG_SCRATCH, { recursive: true, force: true, maxRetries: 3 });
}
