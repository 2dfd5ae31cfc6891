import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { realPath } from '../../base/paths.ts';
import { lastWords } from '../../base/spawn.ts';
import { git } from '../../repo/git.ts';
import { COMMITTED } from './probe/order.ts';

export function makeScratch(parent = tmpdir()): string {
  mkdirSync(parent, { recursive: true, mode: 0o700 });
  return realPath(mkdtempSync(join(parent, 'agor-sandbox-verify-')));
}

export async function mustGit(args: string[], cwd: string): Promise<void> {
  const identity = ['user.name=agor-sandbox verify', 'user.email=verify@agor.invalid', 'commit.gpgSign=false'];
  const result = await git([...identity.flatMap((setting) => ['-c', setting]), ...args], cwd);
  if (result.code !== 0)
    throw new Failure(Exit.setup, `"git ${args[0]}" failed: ${lastWords(result)}.`, "Check the host's git.");
}

/** A repository with one commit on `main`. */
export async function makeRepository(folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'README.md'), 'A scratch repository, made by agor-sandbox verify.\n');
  writeFileSync(join(folder, COMMITTED.script), '#!/bin/sh\necho before\n', { mode: 0o755 });
  await mustGit(['init', '--initial-branch=main'], folder);
  await mustGit(['add', '--force', 'README.md', COMMITTED.script], folder);
  await mustGit(['commit', '--message', 'Start'], folder);
}
