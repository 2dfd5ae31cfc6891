import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { passOver } from '../../protocol/debug.ts';
import { moveToHost, takeObjects, typesIn } from './objects.ts';
import { asLines, linesOf, OBJECT_ID, type Repo } from './repo.ts';
import { readString, removeFile, writeFile } from './untrusted.ts';

/** The commits at which a git directory's history is cut off. */
export function rootsOf(gitDir: string): string[] {
  return linesOf(readString(join(gitDir, 'shallow'))).filter((id) => OBJECT_ID.test(id));
}

export function writeRoots(gitDir: string, roots: string[]): void {
  if (isDeepStrictEqual(rootsOf(gitDir), roots)) return;
  if (roots.length > 0) writeFile(join(gitDir, 'shallow'), asLines(roots));
  else removeFile(join(gitDir, 'shallow'));
}

/** A root goes once the host has what lies behind it. A new one must cut off nothing that the host has. */
async function deepen(repo: Repo, host: string[], guest: string[]): Promise<void> {
  await takeObjects(repo);
  const had = await typesIn(repo, 'host', guest);
  const passed = host.filter((id) => repo.state.shallow.includes(id) && !guest.includes(id));
  const next = [...host.filter((id) => !passed.includes(id)), ...guest.filter((id) => !had.has(id))];
  writeRoots(repo.staging, next);
  await moveToHost(repo, passed, [], { GIT_SHALLOW_FILE: join(repo.staging, 'shallow') });
  writeRoots(repo.host, next);
  repo.state.shallow = guest;
}

/** The host's history only gets longer, and a full clone never becomes a shallow one. */
export async function carryShallow(repo: Repo, isHostEmpty: boolean): Promise<void> {
  const [host, guest] = [rootsOf(repo.host), rootsOf(repo.guest)];
  if (repo.stage === 'fill' || isDeepStrictEqual(guest, repo.state.shallow)) {
    writeRoots(repo.guest, host);
    repo.state.shallow = host;
  } else if (host.length > 0 || isHostEmpty) {
    await deepen(repo, host, guest).catch(passOver('deepening a shallow clone'));
  }
  writeRoots(repo.staging, rootsOf(repo.host));
}
