import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { listDir } from '../base/files.ts';
import { realPath, tryLstat } from '../base/paths.ts';
import type { Settings } from '../settings/settings.ts';

/** A name ends at a space, a quote or punctuation, so "a.txt" is not named by "a.txt.bak". */
function isNamed(prompt: string, path: string): boolean {
  return prompt
    .split(path)
    .slice(1)
    .some((after) => /^([.,;:!?]*(\s|$)|["'`)\]>])/.test(after.slice(0, 16)));
}

/** The uploads outside the branch that a prompt names, as it spells them. A link among them is not followed. */
export function namedUploads(prompt: string, { home, agorHome, dataHome }: Settings): string[] {
  const folders = [
    join(tmpdir(), 'agor-uploads'),
    ...[join(home, '.agor'), agorHome, dataHome].map((base) => join(base, 'uploads')),
  ];
  // Anyone can put a link into the temporary folder.
  const isGenuine = (folder: string) => folder !== folders[0] || tryLstat(folder)?.isDirectory();
  return [...new Set(folders)]
    .filter((folder) => prompt.includes(`${folder}/`) && isGenuine(folder))
    .flatMap((folder) =>
      listDir(folder).map((name) => ({ spelled: join(folder, name), real: join(realPath(folder), name) })),
    )
    .filter(({ spelled, real }) => isNamed(prompt, spelled) && tryLstat(real)?.isFile())
    .map(({ spelled }) => spelled);
}
