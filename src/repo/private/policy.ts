/* Which of a task's changes to refs reach the host. docs/guides/undo.md has the same as a table. */

/** One ref that the guest has changed since the two sides agreed on `agreed`. Undefined means that it is not there. */
export interface RefChange {
  name: string;
  agreed?: string;
  host?: string;
  guest?: string;
}

export interface Standing {
  /** Checked out, or being rebased, in a worktree beyond the sandbox. In lower case, as a Mac's disk compares them. */
  busy: Set<string>;
  /** Checked out in the sandbox now. */
  current: Set<string>;
  isOwn(name: string): boolean;
}

/**
 * `set` is done as it is, `forward` only if it loses no commit, and `join` by a merge if it would.
 * A refusal is the end of a sentence that starts with "because".
 */
export type Verdict = 'set' | 'forward' | 'join' | { refused: string };

export const NOT_OWN = { refused: "it is not the task's own" };
export const HOST_MOVED = { refused: 'it was changed on the host too' };

export function judgeRef({ name, agreed, host, guest }: RefChange, { busy, current, isOwn }: Standing): Verdict {
  const [, kind, rest = ''] = /^refs\/(heads|tags|notes|remotes)\/(.*)/.exec(name) ?? [];
  if (kind === undefined || host?.startsWith('ref: ')) return { refused: 'a task may change no such ref' };
  if (busy.has(name.toLowerCase())) return { refused: 'it is checked out elsewhere' };
  if (guest === undefined && current.has(name)) return { refused: 'it is checked out' };
  if (host === undefined) return 'set';
  if (isOwn(name) || (kind === 'remotes' && isOwn(rest.replace(/^[^/]*/, 'refs/heads')))) {
    if (host === agreed) return 'set';
    if (kind === 'heads' && guest !== undefined) return 'join';
    return guest === undefined || kind === 'tags' ? HOST_MOVED : 'forward';
  }
  return guest === undefined || kind === 'tags' ? NOT_OWN : 'forward';
}

const OF_A_BRANCH = /^branch\.(.+)\.[^.]+$/s;

/** Which settings reach the host, among those that can run nothing. `had` says whether the host has a key. */
export function isCarriedSetting(
  [key, values]: [key: string, values: string[]],
  had: (key: string) => boolean,
  isOwn: Standing['isOwn'],
): boolean {
  const branch = OF_A_BRANCH.exec(key)?.[1];
  if (branch !== undefined) return isOwn(`refs/heads/${branch}`);
  if (/^submodule\..+\.(url|active)$/s.test(key)) return !had(key);
  const [, remote, part] = /^remote\.([\w-]+)\.(url|fetch)$/.exec(key) ?? [];
  if (remote === undefined || had(`remote.${remote}.url`)) return false;
  return part === 'url' || values.every((spec) => spec.includes(`:refs/remotes/${remote}/`));
}
