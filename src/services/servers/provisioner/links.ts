import { readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { tryLstat } from '../../../base/paths.ts';

const MOST_HOPS = 40;

/**
 * Where a path of the clone leads, as a path of the clone. Undefined if it leaves the tracked files on the way.
 * Links are followed by their text, so nothing outside is looked at, and one that leads nowhere is judged too.
 */
export function resolveInside(root: string, path: string): string | undefined {
  const reached: string[] = [];
  const waiting = path.split('/');
  let hops = 0;
  for (let segment = waiting.shift(); segment !== undefined; segment = waiting.shift()) {
    if (segment === '' || segment === '.') continue;
    if (segment.toLowerCase() === '.git' || (segment === '..' && reached.pop() === undefined)) return undefined;
    if (segment === '..') continue;
    const next = join(root, ...reached, segment);
    const target = tryLstat(next)?.isSymbolicLink() ? readlinkSync(next) : undefined;
    if (target === undefined) reached.push(segment);
    else if (target.startsWith('/') || target.includes('\uFFFD') || ++hops > MOST_HOPS) return undefined;
    else waiting.unshift(...target.split('/'));
  }
  return reached.join('/');
}
