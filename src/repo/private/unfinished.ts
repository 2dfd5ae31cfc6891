import { dirname, join } from 'node:path';
import { MIB } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import { raw, toText } from '../guard/bytes.ts';
import type { Standing } from './policy.ts';
import { branchOf } from './ref-files.ts';
import type { Admitted, Checkout, Part } from './repo.ts';
import { entriesOf, readString, removeFile, removeIfEmpty, writeFile } from './untrusted.ts';

/* The files of one worktree's merge, rebase, cherry-pick or bisect. */

/** Spelled out, since on a Mac's disk CONFIG would be the config. */
const AT_TOP = /^([A-Z_]+_(HEAD|MSG|EDITMSG|AUTOSTASH)|MERGE_MODE|AUTO_MERGE|BISECT_[A-Z_]+)$/;
const OF_REFS = /^(?!.*\.(lock)?$|.*\.\.)\w[\w.-]*$/;
const OF_GIT = /^(?!.*\.lock$)[a-z\d][a-z\d_.-]*$/;
const FOLDERS: Record<string, RegExp> = {
  '': AT_TOP,
  'rebase-merge': OF_GIT,
  'rebase-apply': OF_GIT,
  sequencer: OF_GIT,
  'refs/bisect': OF_REFS,
  'refs/rewritten': OF_REFS,
  'refs/worktree': OF_REFS,
  info: /^sparse-checkout$/,
};
export const WORK_FOLDERS = Object.keys(FOLDERS);

const MOST_BYTES = 64 * MIB;
const PLAIN_STEP =
  /^[ \t]*(#|$|(p|pick|revert|r|reword|e|edit|s|squash|f|fixup|d|drop|b|break|l|label|t|reset|m|merge|noop)( |$))/;

function readWork(folder: string): Map<string, string> {
  const files = new Map<string, string>();
  let size = 0;
  for (const [inside, pattern] of Object.entries(FOLDERS)) {
    for (const { name } of entriesOf(join(folder, inside)).filter((entry) => pattern.test(entry.name))) {
      const text = readString(join(folder, inside, name), 'latin1');
      if (text !== undefined) files.set(join(inside, name), text);
      size += text?.length ?? 0;
      if (size > MOST_BYTES) throw new Error(`the unfinished work in ${folder} is too large`);
    }
  }
  return files;
}

/** The text that the host may have. Going on with it must run no program, and move no branch of somebody else's. */
export function madeHarmless(path: string, text: string, onHost: string | undefined, { busy }: Pick<Standing, 'busy'>) {
  const name = path.slice(path.lastIndexOf('/') + 1);
  if (text === onHost) return text;
  // Git would write through it.
  if (text.startsWith('ref:') && !path.endsWith('MSG')) return undefined;
  if (name === 'git-rebase-todo' || name === 'todo') {
    const usersOwn = onHost?.split('\n') ?? [];
    return text.replace(/[^\n]+/g, (line) => (PLAIN_STEP.test(line) || usersOwn.includes(line) ? line : `# ${line}`));
  }
  if (name === 'head-name') {
    const branch = branchOf(`ref: ${toText(text).trim()}`);
    return branch && !busy.has(branch.toLowerCase()) ? text : 'detached HEAD\n';
  }
  if (name === 'strategy') return /^[a-z-]*\n?$/.test(text) ? text : undefined;
  if (name === 'opts' || name === 'apply-opt') return /[/\\]|ancestor/.test(text) ? '' : text;
  return name === 'update-refs' || (name === 'BISECT_START' && text.trimStart().startsWith('-')) ? undefined : text;
}

function put(folder: string, path: string, text: string | undefined): void {
  if (text !== undefined) {
    writeFile(join(folder, path), raw(text));
    return;
  }
  removeFile(join(folder, path));
  // An empty folder would still say that a rebase is under way.
  if (/^(rebase-|sequencer)/.test(path)) removeIfEmpty(join(folder, dirname(path)));
}

function markOf(text: string | undefined): string {
  return text === undefined ? '' : digest(text);
}

export function workPart(checkout: Checkout, standing: Standing): Part {
  const { work } = checkout.state;
  const [host, guest] = [readWork(checkout.host), readWork(checkout.guest)];
  const paths = [...new Set([...Object.keys(work), ...host.keys(), ...guest.keys()])];
  const hasChanged = (path: string, side: 'host' | 'guest') =>
    markOf({ host, guest }[side].get(path)) !== (work[path]?.[side] ?? '');
  const down = paths.filter((path) => hasChanged(path, 'host') || (checkout.isFill && hasChanged(path, 'guest')));
  const up = paths.filter((path) => hasChanged(path, 'guest') && !down.includes(path));
  const agree = (path: string, onHost: string | undefined, inGuest: string | undefined) => {
    if (onHost === undefined && inGuest === undefined) delete work[path];
    else work[path] = { host: markOf(onHost), guest: markOf(inGuest) };
  };
  return {
    ids: up.flatMap((path) =>
      /MSG$|\/(patch|\d+)$/.test(path) ? [] : (guest.get(path)?.match(/\b([\da-f]{64}|[\da-f]{40})\b/g) ?? []),
    ),
    apply(admitted: Admitted) {
      for (const path of down) {
        if (host.get(path) !== guest.get(path)) put(checkout.guest, path, host.get(path));
        agree(path, host.get(path), host.get(path));
      }
      for (const path of up) {
        const text = guest.get(path);
        // A ref to nothing would stop the host's "git gc".
        const isUsable = text !== undefined && (!path.startsWith('refs/') || admitted.has(text.trim()));
        const safe = isUsable ? madeHarmless(path, text, host.get(path), standing) : undefined;
        put(checkout.host, path, safe);
        agree(path, safe, text);
      }
    },
  };
}
