import { join, relative } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, linksAlong, realPath, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import type { GuestLink } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import { credentialIn } from './credentials.ts';
import { requireToolchain } from './toolchains.ts';

function checkHomePath(path: string, home: string): void {
  const refuse = (why: string, fix: string) => new Failure(Exit.usage, `--home ${path} ${why}.`, fix);
  if (!contains(home, path)) throw refuse('is not in your home folder', `Use --mount ${quoteWord(path)}:ro.`);
  if (!tryLstat(realPath(path))) throw refuse('does not exist', 'Create it, or correct the setting.');
  if (path === join(home, '.gitconfig'))
    throw refuse('is not needed', 'Drop it: the guest already has your git settings.');
}

/** What `--home` and `--toolchain` add to a sandbox. */
export function fromHome({ home, homePath, toolchain }: Settings, worktree: string | undefined) {
  for (const path of homePath) checkHomePath(path, home);
  const installed = toolchain.flatMap((name) => requireToolchain(name, home, worktree));
  const bins = installed.flatMap(({ bins }) => bins);
  const paths = [...homePath, ...installed.map(({ path }) => path)];
  // npm keeps a file of settings beside each Node.
  const besideNode = bins.map((bin) => join(bin, '..', 'etc', 'npmrc'));
  for (const path of paths) {
    const credential = credentialIn(realPath(path), home, besideNode);
    if (!credential) continue;
    const fix =
      'Name only the files that the agent needs. The presets of --allow bring in mirrors without their credentials, and docs/guides/keys.md shows how to log in to one.';
    throw new Failure(Exit.refused, `showing ${path} would expose the credentials in ${credential}.`, fix);
  }
  return {
    mounts: paths.map((path) => ({ path: realPath(path), readOnly: true })),
    links: [
      ...paths.flatMap(linksAlong),
      ...homePath.map(
        (path): GuestLink => ({ path: `~/${relative(home, path)}`, target: realPath(path), overrides: true }),
      ),
    ],
    // Where two managers set one variable, the first counts, as it does on PATH.
    env: Object.assign({}, ...installed.map(({ env }) => env).reverse()) as Record<string, string>,
    bins,
  };
}
