import { Exit, Failure } from '../base/failure.ts';
import { contains, linksAlong, realPath } from '../base/paths.ts';
import type { LabelledPaths, Mount } from './spec.ts';

/** Drops repeats, which stop an msb guest from booting, and puts each mount after those that hold it. */
export function orderMounts(mounts: Mount[]): Mount[] {
  const unique = mounts.filter((mount, index) => mounts.findIndex(({ path }) => path === mount.path) === index);
  const outermostFirst = unique.toSorted((a, b) => a.path.length - b.path.length);
  return [...new Set(unique.flatMap((mount) => outermostFirst.filter(({ path }) => contains(path, mount.path))))];
}

function refuseHolding(mounts: Mount[], described: LabelledPaths, fix: string): void {
  for (const [description, path] of described) {
    if (path === undefined) continue;
    const real = realPath(path);
    // A link that lies in a mount can be turned elsewhere, so its own place counts too.
    const places = real === path ? [real] : [real, ...linksAlong(path).map((link) => link.path)];
    const mount = mounts.find((candidate) =>
      places.some((place) => contains(candidate.source ?? candidate.path, place)),
    );
    if (mount)
      throw new Failure(
        Exit.refused,
        `mounting ${mount.source ?? mount.path} would expose ${description} (${path}).`,
        fix,
      );
  }
}

/** `trusted` is what the host runs or obeys, which a sandbox may read but not change. */
export function checkMounts(mounts: Mount[], secret: LabelledPaths, trusted: LabelledPaths): void {
  refuseHolding(mounts, secret, 'Use a folder that does not contain it.');
  const writable = mounts.filter((mount) => !mount.readOnly);
  refuseHolding(
    writable,
    trusted,
    'The host relies on it, so move it out of that folder or mount the folder with :ro.',
  );
}

export function readOnlyMounts(paths: string[]): Mount[] {
  return paths.map((path) => ({ path: realPath(path), readOnly: true }));
}
