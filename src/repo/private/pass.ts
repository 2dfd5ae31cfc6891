import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { carryCopiedFiles } from './copied-files.ts';
import { branchesVisited, headPart, readGuestHead } from './head.ts';
import { readHostRefs } from './host-refs.ts';
import { indexPart } from './index-file.ts';
import { admit, lendLargeFiles } from './objects.ts';
import type { Standing } from './policy.ts';
import { branchOf, readRefs, writePacked } from './ref-files.ts';
import { type RefSides, refsPart } from './refs.ts';
import { ALTERNATES, isEnding, makeBare, OBJECT_ID, type Part, type Repo } from './repo.ts';
import { carrySettings } from './settings.ts';
import { carryShallow } from './shallow.ts';
import { stashPart } from './stash.ts';
import { workPart } from './unfinished.ts';
import { ensureFile, entriesBelow, entriesOf, makeFolder, removeFile } from './untrusted.ts';
import { headsOfAdded, layOutWorktrees, listWorktrees } from './worktrees.ts';

/** Git removes none of these, and "git init" makes only the first. */
export function isIntact({ guest }: Pick<Repo, 'guest'>): boolean {
  return ['HEAD', 'packed-refs', ALTERNATES].every((name) => tryLstat(join(guest, name))?.isFile());
}

/** No guest is at work, so a lock is one that a killed git left. */
function prepare(repo: Repo): void {
  const { host, guest, view, state } = repo;
  const metadata = ['.', ...Object.keys(state.checkouts)].map((key) => join(guest, key));
  const paths = metadata.flatMap((folder) => [
    ...entriesOf(folder).map(({ name }) => join(folder, name)),
    ...['refs', 'logs'].flatMap((inside) => entriesBelow(join(folder, inside)).map(({ path }) => path)),
  ]);
  for (const path of [...paths.filter((each) => each.endsWith('.lock')), join(guest, 'commondir')]) removeFile(path);
  const hooks = tryLstat(join(host, 'hooks'))?.isSymbolicLink() ? [] : ['hooks'];
  for (const folder of ['refs/heads', 'refs/tags', 'info', 'worktrees', 'objects/pack', ...hooks])
    makeFolder(join(guest, folder));
  ensureFile(join(guest, ALTERNATES), `${join(view, 'objects')}\n`);
  if (!tryLstat(join(guest, 'packed-refs'))?.isFile()) writePacked(guest, new Map());
}

async function admitAndApply(repo: Repo, parts: Part[], { host }: RefSides): Promise<void> {
  const known = [...new Set(host.values())].filter((id) => OBJECT_ID.test(id));
  const admitted = await admit(
    repo,
    parts.flatMap(({ ids }) => ids),
    known,
  );
  for (const part of parts) await part.apply(admitted);
}

/** Carries one repository, both ways. docs/guides/undo.md says what reaches the host. */
export async function pass(repo: Repo): Promise<void> {
  const { state, stage } = repo;
  if (stage === 'fill') prepare(repo);
  else if (!isIntact(repo) && !isEnding(repo)) return;
  makeBare(repo.staging, repo);
  const [host, worktrees] = await Promise.all([readHostRefs(repo), listWorktrees(repo)]);
  const { busy } = worktrees;
  // The guest may have removed a worktree that it had.
  const checkouts = worktrees.checkouts.filter(({ guest, isFill }) => isFill || tryLstat(join(guest, 'HEAD')));

  // Git writes an index before it moves a branch, and a branch before HEAD names it. So they are read the other way.
  const heads = checkouts.map(readGuestHead);
  const guest = readRefs(repo.guest);
  const added = headsOfAdded(repo);
  const current = new Set([...heads.map(({ head }) => head), ...added].flatMap((head) => branchOf(head) ?? []));
  const visited = [...heads.flatMap(branchesVisited), ...added.flatMap((head) => branchOf(head) ?? [])];
  state.own = [...new Set([...state.own, ...visited])];
  const isOwn = (name: string) =>
    state.own.includes(name) || (name in state.made && state.made[name] === host.get(name));
  const standing: Standing = { busy, current, isOwn };
  const indexes: Awaited<ReturnType<typeof indexPart>>[] = [];
  const isGuestReady = () => indexes.every((index) => index.isGuestReady);
  const sides = { host, guest, standing, isGuestReady, isIntact: stage === 'fill' || isIntact(repo) };
  if (!sides.isIntact) {
    repo.tell(
      'the task destroyed its own git directory. The repository is unharmed, and the next turn gets a new one.',
    );
    return admitAndApply(repo, [refsPart(repo, sides)], sides);
  }

  if (!isEnding(repo)) lendLargeFiles(repo);
  layOutWorktrees(repo, worktrees);
  await carryShallow(repo, host.size === 0);
  indexes.push(...(await Promise.all(checkouts.map((checkout) => indexPart(repo, checkout)))));
  const parts = [
    ...indexes,
    refsPart(repo, sides),
    ...(await Promise.all(heads.map((head) => headPart(repo, head, sides)))),
    ...checkouts.map((checkout) => workPart(checkout, standing)),
    stashPart(repo, host, standing),
  ];
  await admitAndApply(repo, parts, sides);
  await carrySettings(repo, standing);
  carryCopiedFiles(repo, checkouts);

  const checkedOut = checkouts.flatMap((checkout) => branchOf(checkout.state.head) ?? []);
  if (stage !== 'fill') return;
  state.own = checkedOut;
  state.ownFromStart = [...checkedOut];
  state.made = Object.fromEntries(Object.entries(state.made).filter(([name, id]) => host.get(name) === id));
}
