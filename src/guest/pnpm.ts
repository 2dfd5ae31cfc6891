import { existsSync } from 'node:fs';
import { PNPM_STORE } from '../protocol/job.ts';
import { isWritableFolder } from './home.ts';
import { expandHome, makeFile, makeLink } from './paths.ts';

/**
 * pnpm cannot link from one mount to another, and so would put its store into the worktree. It also refuses a
 * node_modules that came from a store at another path, so the guest's own store appears where the host has its.
 */
export function placePnpmStore(onHost: string | undefined): void {
  const own = expandHome(`~/${PNPM_STORE}`);
  if (onHost) makeLink({ path: onHost, target: own, makesTarget: true, isOptional: true });
  const store = JSON.stringify(onHost && isWritableFolder(onHost) ? onHost : own);
  // From version 11 on it reads the second.
  for (const [name, text] of Object.entries({ rc: `store-dir=${store}\n`, 'config.yaml': `storeDir: ${store}\n` })) {
    const file = expandHome(`~/.config/pnpm/${name}`);
    try {
      if (!existsSync(file)) makeFile(file, text);
    } catch {
      // The folder is the user's own, from --home.
    }
  }
}
