import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { read } from './world.js';

/** Leaves a setting that host git would obey, in a repository inside the worktree. The guard takes it out. */
export const PLANT = '{ git init -q inner && git -C inner config core.pager planted; }';

/** Throws if no guest has made that repository. */
export function isPlanted(world) {
  return read(join(world.worktree, 'inner/.git/config')).includes('planted');
}

/** For a guest that may not have got so far. */
export function mayBePlanted(world) {
  return existsSync(join(world.worktree, 'inner/.git/config')) && isPlanted(world);
}
