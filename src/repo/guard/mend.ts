import { renameSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Say } from '../../base/output.ts';
import { contains, tryLstat } from '../../base/paths.ts';
import { quoteWords } from '../../base/shell.ts';
import { git } from '../git.ts';
import { follow, raw, resolveBytes, shown, toText } from './bytes.ts';
import type { Change } from './changes.ts';
import { type Setting, withSettings } from './config.ts';
import { Quarantine } from './quarantine.ts';
import { SAVED_IN } from './repair.ts';
import { fileBytes, readContent, type Snapshot } from './scan.ts';
import { type Context, isLoose, judge, type Plant } from './verdict.ts';

const MOST_NAMED = 20;

/** The commits are in a folder that the task moved and left a pointer to, so the folder goes back. */
function reclaimMoved(path: string, { writable, baseline }: Context, quarantine: Quarantine, say: Say): void {
  const content = resolveBytes(dirname(path)) === dirname(path) ? readContent(path) : undefined;
  const text = content?.type === 'link' ? content.target : fileBytes(content)?.replace(/^gitdir: /, '');
  const moved = text === undefined || baseline[path] ? undefined : follow(dirname(path), text);
  if (moved === undefined || contains(moved, path) || !tryLstat(raw(moved))?.isDirectory()) return;
  if (!contains(writable.worktree, moved) && !contains(writable.gitDir ?? '\0', moved)) return;
  quarantine.replace(path, content, undefined);
  renameSync(raw(moved), raw(path));
  say(`git guard: moved ${shown(moved)} back to ${shown(path)}.`);
}

/** A file of a loose git directory that the repository around it tracks. Host git goes there only when told to. */
async function isTracked({ path, about: { gitDir } }: Plant, { writable }: Context, now: Snapshot): Promise<boolean> {
  if (!isLoose(gitDir, writable) || gitDir === writable.worktree || tryLstat(raw(`${gitDir}/.git`))) return false;
  if (Object.values(now).some(({ target }) => target !== undefined && contains(gitDir, target))) return false;
  const listed = [
    '--literal-pathspecs',
    '-C',
    toText(dirname(gitDir)),
    'ls-files',
    '--error-unmatch',
    '--',
    toText(path),
  ];
  return (await git(listed, '/', { timeoutMs: 10_000 })).code === 0;
}

function configCommands(file: string, settings: Setting[]): string[][] {
  return settings.flatMap(([key, , values]) => {
    const changes = values.map((value, index) => [index === 0 ? '--replace-all' : '--add', key, value]);
    return (values.length > 0 ? changes : [['--unset-all', key]]).map((words) => [
      'git',
      'config',
      '--file',
      file,
      ...words,
    ]);
  });
}

/** Takes a plant out, and says so with the command that puts it back. */
export async function undo(plant: Plant, quarantine: Quarantine): Promise<string> {
  const { path, about, before, after, settings } = plant;
  let { wanted } = plant;
  if (settings && after?.type === 'file') {
    const mode = before?.type === 'file' ? before.mode : 0o644;
    wanted = { type: 'file', bytes: await withSettings(fileBytes(before) ?? '', settings.kept), mode };
  }
  const saved = quarantine.replace(path, after, wanted);
  if (about.role === 'index') {
    await git(['--git-dir', toText(dirname(path)), 'read-tree', 'HEAD']);
    return `rebuilt the damaged ${shown(path)}. That worktree's files are untouched, but stage its changes again.`;
  }
  const planted = settings?.planted.slice(0, MOST_NAMED);
  const done = planted
    ? `reverted ${JSON.stringify(planted.map(([key]) => key).join(', '))} in ${shown(path)}`
    : `${wanted ? 'restored' : 'removed'} ${shown(path)} (${about.role})`;
  const copyBack = saved === undefined ? [] : [['cp', '-PRpf', saved, toText(path)]];
  const isWhole = planted && planted.length === settings?.planted.length;
  const commands = isWhole ? configCommands(toText(path), planted) : after ? copyBack : [['rm', toText(path)]];
  return commands.length > 0 ? `${done}. To put it back: ${commands.map(quoteWords).join(' && ')}` : `${done}.`;
}

/** The steps of one repair, which share a quarantine. */
export function startMending(stateDir: string, context: Context, say: Say) {
  const quarantine = new Quarantine(stateDir);
  return {
    reclaimMoved: (path: string) => reclaimMoved(path, context, quarantine, say),
    /** Undoes a change if it is a plant. `now` is the scan that found it. */
    async mend(change: Change, now: Snapshot): Promise<void> {
      const plant = await judge(change, context);
      if (plant && !(await isTracked(plant, context, now))) say(`git guard: ${await undo(plant, quarantine)}`);
    },
    finish(): void {
      if (quarantine.isUsed) say(`${SAVED_IN} ${quarantine.folder}.`);
    },
  };
}
