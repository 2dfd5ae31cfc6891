import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { makeRealFolder } from '../base/guest-files.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import type { Mount } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import type { Settings } from '../settings/settings.ts';
import type { UserSettings } from './tool.ts';

/*
 * Claude Code keeps one file of settings for all worktrees of a repository in its main checkout, which is not mounted.
 * It writes there through no link, and reads there only if the folders are its user's, so this takes a mount.
 */

const IN_STATE = 'checkout';

export interface CheckoutRequest {
  known: UserSettings;
  workspace: Workspace;
  /** The tool's part of the agent folder. No sandbox may be at work there. */
  own: string;
  stage: string;
  mounts: Mount[];
}

/** Shows a copy of the user's file. Where there is none, what the tool writes there is kept for later turns. */
export async function checkoutBinds(
  { known: { inCheckout = '', dropped }, workspace: { gitDir = '' }, own, stage, mounts }: CheckoutRequest,
  { agentSettings }: Settings,
): Promise<Mount[]> {
  const file = join(dirname(gitDir), inCheckout);
  const shown = ['/usr', ...mounts.map(({ path }) => path)];
  if (basename(gitDir) !== '.git' || shown.some((path) => contains(path, file))) return [];
  // A sandbox may have worked in the checkout, so no link is followed.
  if (agentSettings && realPath(file) === file && tryLstat(file)?.isFile()) {
    const source = join(dirname(stage), basename(file));
    writeFileSync(source, (await import('./settings-copy.ts')).cleanConfig([file], dropped));
    return [{ source, path: file, readOnly: true }];
  }
  // A guest could put a link in the way of a mount inside this one.
  if (shown.some((path) => contains(dirname(file), path))) return [];
  makeRealFolder(own, IN_STATE);
  return [{ source: join(own, IN_STATE), path: dirname(file), readOnly: false }];
}
