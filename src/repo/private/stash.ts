import { join } from 'node:path';
import type { Standing } from './policy.ts';
import type { Refs } from './ref-files.ts';
import { asLines, gitOutput, hostCommand, isEnding, linesOf, type Part, type Repo } from './repo.ts';
import { ensureFile, readString, removeFile } from './untrusted.ts';

/* The stash is one list for all worktrees. A task's own go there at its end, so that nobody pops one meanwhile. */

const STASH = 'refs/stash';
const MOST_CARRIED = 100;

interface Stash {
  id: string;
  /** Who made it and when, as a reflog has it. */
  maker: string;
  message: string;
}

/** Oldest first. */
async function hostStashes({ host }: Repo, refs: Refs): Promise<Stash[]> {
  if (!refs.has(STASH)) return [];
  const list = [
    'log',
    '--walk-reflogs',
    '--no-show-signature',
    '--format=%H%x09%cn <%ce> %ct +0000%x09%gs',
    STASH,
    '--',
  ];
  const rows = linesOf(await gitOutput(host, list));
  return rows.reverse().map((row) => {
    const [id = '', maker = '', message = ''] = row.split('\t');
    return { id, maker, message };
  });
}

function guestStashes({ guest }: Repo): Stash[] {
  const rows = (readString(join(guest, 'logs', STASH)) ?? '').matchAll(
    /^\w+ ([\da-f]{40,64}) ([^\t\n]*)\t([^\0\n]*)$/gm,
  );
  return [...rows].map(([, id = '', maker = '', message = '']) => ({ id, maker, message }));
}

/** A stash that was made on a colleague's branch is not shown, or an idle "git stash pop" would apply it. */
function fill(repo: Repo, all: Stash[], { busy }: Standing): void {
  const { state, guest } = repo;
  state.stashesMade = state.stashesMade.filter((id) => all.some((stash) => stash.id === id));
  const shown = all.filter(({ id, message }) => {
    const branch = /^(?:WIP on|On) ([^:]+):/.exec(message)?.[1];
    return state.stashesMade.includes(id) || !busy.has(`refs/heads/${branch}`.toLowerCase());
  });
  state.stashes = shown.map(({ id }) => id);
  const lines = shown.map(
    ({ id, maker, message }, index) => `${shown[index - 1]?.id ?? id.replace(/./g, '0')} ${id} ${maker}\t${message}`,
  );
  if (shown.length === 0) {
    for (const path of [STASH, `logs/${STASH}`]) removeFile(join(guest, path));
    return;
  }
  ensureFile(join(guest, 'logs', STASH), asLines(lines));
  ensureFile(join(guest, STASH), `${shown.at(-1)?.id}\n`);
}

async function drop(repo: Repo, refs: Refs, id: string): Promise<void> {
  const all = await hostStashes(repo, refs);
  const index = all.toReversed().findIndex((stash) => stash.id === id);
  if (index < 0) return;
  if (!repo.state.stashesMade.includes(id)) {
    const command = hostCommand(repo, 'stash', 'list');
    repo.tell(
      `the stash ${JSON.stringify(all.at(-1 - index)?.message)} stays, because no task of this branch made it. To find it: ${command}`,
    );
  } else if (all.length === 1) {
    await gitOutput(repo.host, ['update-ref', '-d', STASH, id]);
    refs.delete(STASH);
  } else {
    await gitOutput(repo.host, ['reflog', 'delete', '--updateref', '--rewrite', `${STASH}@{${index}}`]);
  }
}

export function stashPart(repo: Repo, refs: Refs, standing: Standing): Part {
  const { state } = repo;
  if (repo.stage === 'fill') return { ids: [], apply: async () => fill(repo, await hostStashes(repo, refs), standing) };
  if (!isEnding(repo)) return { ids: [], apply() {} };
  const now = guestStashes(repo);
  const added = now.filter(({ id }) => !state.stashes.includes(id)).slice(-MOST_CARRIED);
  return {
    ids: added.map(({ id }) => id),
    async apply(admitted) {
      for (const id of state.stashes.filter((given) => !now.some((stash) => stash.id === given))) {
        await drop(repo, refs, id);
        state.stashes = state.stashes.filter((other) => other !== id);
      }
      // A pass that was cut short may have stored some.
      const stored = added.length > 0 ? await hostStashes(repo, refs) : [];
      for (const { id, message } of added.filter((stash) => admitted.get(stash.id) === 'commit')) {
        if (!stored.some((stash) => stash.id === id)) {
          await gitOutput(repo.host, [
            'update-ref',
            '--create-reflog',
            '-m',
            message || 'A stash of a task',
            STASH,
            id,
          ]);
          state.stashesMade.push(id);
        }
        state.stashes.push(id);
      }
    },
  };
}
