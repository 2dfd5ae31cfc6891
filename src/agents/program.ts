import { dirname } from 'node:path';
import { realPath, which } from '../base/paths.ts';

/** A program on the host, with what it needs in order to run. Paths are real. */
export interface Program {
  file: string;
  paths: string[];
}

/** A global npm package holds its own dependencies. Any other shares the outermost `node_modules` with them. */
export function installedPaths(file: string): string[] {
  const [, store, name] =
    /^(.*?\/\.pnpm)(\/)/.exec(file) ?? /^(.*?\/node_modules)(\/(?:@[^/]+\/)?[^/]+)/.exec(file) ?? [];
  if (store === undefined) return [file];
  if (store.endsWith('/node_modules/.pnpm')) return [dirname(store)];
  return [store.endsWith('/lib/node_modules') && name !== '/.bin' ? store + name : store];
}

export function findProgram(name: string): Program | undefined {
  const found = which(name);
  return found === undefined ? undefined : { file: realPath(found), paths: installedPaths(realPath(found)) };
}
