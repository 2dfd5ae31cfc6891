import { dirname } from 'node:path';
import { ancestors, contains, tryLstat } from '../../base/paths.ts';
import type { Mount } from '../../model/spec.ts';
import { ownFolders } from './jail-plan.ts';

interface Layer {
  path: string;
  source?: string;
  kind: 'writable' | 'readOnly' | 'hidden';
}

/** A guest could rename the folder above a nested mount and put its own there. A mount point cannot be renamed. */
function pins(layers: Layer[]): Layer[] {
  const between = layers.flatMap(({ path }) => {
    const holder = layers.findLast((layer) => layer.path !== path && contains(layer.path, path));
    return holder?.kind === 'writable'
      ? ancestors(path).filter((folder) => contains(holder.path, folder) && folder !== holder.path)
      : [];
  });
  return [...new Set(between)].map((path) => ({ path, kind: 'writable' }));
}

function outermostFirst(layers: Layer[]): Layer[] {
  return layers.toSorted((a, b) => a.path.length - b.path.length);
}

/** The plan's mounts as bubblewrap options. */
export function mountOptions(mounts: Mount[], hidden: string[], runDir: string): string[] {
  const { tmp, varTmp } = ownFolders(runDir);
  const planned = outermostFirst([
    ...hidden.filter(tryLstat).map((path): Layer => ({ path, kind: 'hidden' })),
    ...mounts.map(({ path, source, readOnly }): Layer => ({ path, source, kind: readOnly ? 'readOnly' : 'writable' })),
  ]);
  // Mount points under /tmp are made in memory, not in the guest's /tmp, where it could swap them for links.
  const underTmp = new Set(planned.flatMap(({ path }) => /^(\/var)?\/tmp\/[^/]+(?=\/)/.exec(path)?.[0] ?? []));
  return [
    ...['--bind', tmp, '/tmp', '--bind', varTmp, '/var/tmp'],
    ...[...underTmp].flatMap((path) => ['--tmpfs', path]),
    ...outermostFirst([...planned, ...pins(planned)]).flatMap(({ path, source = path, kind }) => {
      // The folders that bubblewrap makes for a mount by itself are closed to other users.
      if (kind !== 'hidden')
        return ['--dir', dirname(path), kind === 'readOnly' ? '--ro-bind' : '--bind', source, path];
      return tryLstat(path)?.isDirectory() ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path];
    }),
  ];
}
