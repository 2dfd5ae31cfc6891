import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { digest } from '../../base/ids.ts';
import { realPath, tryLstat, which } from '../../base/paths.ts';
import { type Env, lastWords, run } from '../../base/spawn.ts';
import { NO_HOOKS, withGitSettings } from '../git.ts';
import { raw, toText } from '../guard/bytes.ts';
import type { Place } from './records.ts';

/**
 * One worktree's checkpoints: a bare repository in the state directory, which borrows the objects of the host's. It has
 * no refs. The records of the turns say which trees are wanted.
 */
export interface Store {
  folder: string;
  place: Place;
  /** Variables that send git to another index, or to another folder for new objects. */
  env?: Env;
}

export interface Call {
  /** A byte string. */
  input?: string;
  env?: Env;
  /** An exit code other than 0 that is an answer too. */
  allows?: number;
}

const TIME_LIMIT_MS = 60_000;

export function gitProgram(): string {
  const program = which('git');
  if (!program) throw new Failure(Exit.setup, 'git is not on PATH.', 'Install it.');
  return program;
}

/** Returns the output as a byte string. The repository is always named, since a guest can change the `.git` pointer. */
async function callGit(args: string[], cwd: string, where: Env, { input, env, allows }: Call): Promise<string> {
  const fixed = { PATH: process.env.PATH, GIT_ALLOW_PROTOCOL: 'none', GIT_NO_REPLACE_OBJECTS: '1' };
  const result = await run([gitProgram(), ...args], {
    env: withGitSettings({ ...fixed, ...where, ...env }, NO_HOOKS),
    cwd,
    input: input === undefined ? undefined : raw(input),
    encoding: 'latin1',
    timeoutMs: TIME_LIMIT_MS,
  });
  if (result.code === 0 || result.code === allows) return result.stdout;
  if (result.timedOut) throw new Failure(Exit.sandbox, `"git ${args[0]}" took over a minute.`, 'Try again.');
  const stderr = /^(?:fatal|error): (.*)/m.exec(result.stderr)?.[1] ?? result.stderr;
  const what = `"git ${args[0]}" failed: ${toText(lastWords({ stderr, stdout: '' }, 1))}.`;
  throw new Failure(Exit.setup, what, 'Put that right, and try again.');
}

/** Git in the store. It reads our settings alone, so it can run nothing that a repository or a user names. */
export function inStore({ folder, env }: Pick<Store, 'folder' | 'env'>, args: string[], call: Call = {}) {
  return callGit(args, '/', { GIT_DIR: folder, GIT_CONFIG_NOSYSTEM: '1', ...env }, call);
}

/** The same, on the worktree's files. */
export function onFiles(store: Store, args: string[], call: Call = {}): Promise<string> {
  const { worktree } = store.place;
  return inStore(store, args, { ...call, env: { GIT_WORK_TREE: worktree, ...call.env } });
}

/** Git in the host's own repository. No call here may look at a file's content, or into a nested repository. */
export function onHost({ worktree, gitDir, record }: Place, args: string[], call: Call = {}): Promise<string> {
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = process.env;
  const user = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM };
  return callGit(args, '/', { ...user, GIT_DIR: record ?? gitDir, GIT_WORK_TREE: worktree }, call);
}

/** Lets a git that works elsewhere read the store's objects. The quotes are for a colon in the path. */
export function borrowing(folder: string): Env {
  return { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(folder, 'objects')) };
}

/** The refs in the host's repository that keep its `gc` from the commits which a store relies on. */
export function pinsOf(folder: string): string {
  return `refs/agor-sandbox/checkpoints/${digest(realPath(folder)).slice(0, 16)}/`;
}

export function fields(output: string, end = '\0'): string[] {
  return output.split(end).slice(0, -1);
}

export function joined(items: string[], end = '\0'): string {
  return items.map((item) => item + end).join('');
}

/** Where a byte string's file is. */
export function fileAt({ worktree }: Place, path: string): Buffer {
  return Buffer.concat([Buffer.from(`${worktree}/`), raw(path)]);
}

/** The folders that hold a path, outermost first, each with its slash. */
export function foldersOf(path: string): string[] {
  return [...path.matchAll(/\/(?!$)/g)].map(({ index }) => path.slice(0, index + 1));
}

/** Whether no link, and no file, stands where one of a path's folders should be. */
export function isDirect(place: Place, path: string): boolean {
  return foldersOf(path).every((folder) => tryLstat(fileAt(place, folder.slice(0, -1)))?.isDirectory() ?? true);
}

/** The path and the rest of a line for `--index-info`. */
export function splitEntry(line: string): [path: string, entry: string] {
  const tab = line.indexOf('\t');
  return [line.slice(tab + 1), line.slice(0, tab)];
}

/** A line for `--index-info` that takes a path out. `anyId` gives the length of this repository's ids. */
export function removal(path: string, anyId: string): string {
  return `0 ${'0'.repeat(anyId.length)} 0\t${path}`;
}
