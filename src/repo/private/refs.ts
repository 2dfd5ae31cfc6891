import { bareGit } from '../git.ts';
import { isAncestor, keepObjects, updateHostRefs } from './host-refs.ts';
import { moveToHost } from './objects.ts';
import { HOST_MOVED, judgeRef, NOT_OWN, type RefChange, type Standing } from './policy.ts';
import { NOT_SHARED, type Refs, type RefUpdate, updateRefFiles } from './ref-files.ts';
import { keepRefused, type Refusal, shortName } from './refused.ts';
import { type Admitted, gitOutput, hostCommand, isEnding, OBJECT_ID, type Part, type Repo } from './repo.ts';

export interface RefSides {
  /** Kept up to date as refs are carried. */
  host: Refs;
  guest: Refs;
  standing: Standing;
  /** False once the guest has wrecked its git directory. What it holds then is kept, and not carried. */
  isIntact: boolean;
  /** False while the guest's index lacks what the host's commits hold. Its next commit would take that back. */
  isGuestReady(): boolean;
}

/** A merge of the two tips, or undefined if they conflict. The staging repository has no merge driver to run. */
async function merge(repo: Repo, name: string, host: string, guest: string): Promise<string | undefined> {
  const merged = await bareGit(repo.staging, ['merge-tree', '--write-tree', host, guest]);
  if (merged.code !== 0) return undefined;
  const message = `Join what a task and the host committed to ${shortName(name)} at the same time`;
  const make = ['commit-tree', '-p', host, '-p', guest, '-m', message, merged.stdout.trim()];
  const commit = (await gitOutput(repo.staging, make)).trim();
  await moveToHost(repo, [commit], [host, guest]);
  return commit;
}

type Outcome = { to: string | undefined; losesTip?: boolean } | Pick<Refusal, 'refused' | 'isBroken'>;

async function outcomeOf(repo: Repo, change: RefChange, sides: RefSides, admitted: Admitted): Promise<Outcome> {
  const { name, host, guest } = change;
  if (guest !== undefined && !admitted.has(guest)) return { refused: 'its history is not whole', isBroken: true };
  if (!sides.isIntact) return { refused: "the task's git directory was destroyed" };
  const verdict = judgeRef(change, sides.standing);
  if (typeof verdict === 'object') return verdict;
  if (host === undefined || guest === undefined) return { to: guest, losesTip: host !== undefined };
  if (await isAncestor(repo, host, guest)) return { to: guest };
  if (verdict === 'set') return { to: guest, losesTip: true };
  if (host !== change.agreed && (await isAncestor(repo, guest, host))) return { to: host };
  if (verdict === 'forward') return NOT_OWN;
  const joined = await merge(repo, name, host, guest);
  return joined === undefined ? HOST_MOVED : { to: joined };
}

function agree({ state }: Repo, name: string, value: string | undefined): void {
  if (value === undefined) delete state.refs[name];
  else state.refs[name] = value;
}

function noteCarried(repo: Repo, { name, host, guest }: RefChange, to: string | undefined, losesTip = false): void {
  const { made, own, ownFromStart } = repo.state;
  const isMade = host === undefined || made[name] === host;
  if (isMade && to !== undefined) made[name] = to;
  else delete made[name];
  if (isMade && !own.includes(name)) own.push(name);
  if (isMade && !ownFromStart.includes(name)) ownFromStart.push(name);
  if (to !== guest && to !== host) {
    repo.tell(`${shortName(name)} got commits from the task and from the host at once, so a merge joins them.`);
  }
  if (losesTip && host !== undefined && name.startsWith('refs/heads/') && !ownFromStart.includes(name)) {
    const back = hostCommand(repo, 'update-ref', name, host);
    repo.tell(`the task ${to ? 'rewrote' : 'deleted'} the branch ${shortName(name)}. To bring it back: ${back}`);
  }
}

/** Returns what was refused. */
async function carryUp(repo: Repo, changes: RefChange[], sides: RefSides, admitted: Admitted): Promise<Refusal[]> {
  const refusals: Refusal[] = [];
  const accepted: (RefChange & { to: string | undefined; losesTip?: boolean })[] = [];
  for (const change of changes) {
    const outcome = await outcomeOf(repo, change, sides, admitted);
    if ('refused' in outcome) refusals.push({ ...change, ...outcome });
    else accepted.push({ ...change, ...outcome });
  }
  const lost = accepted.filter(({ name, losesTip }) => losesTip && !name.startsWith('refs/remotes/'));
  await keepObjects(
    repo,
    lost.flatMap(({ host }) => host ?? []),
    sides.host,
  );
  const failed = await updateHostRefs(
    repo,
    accepted.map(({ name, host, to }) => ({ name, from: host, to })),
  );
  for (const change of accepted) {
    const { name, to } = change;
    const trouble = failed.get(name);
    if (trouble !== undefined) {
      if (/\.lock|but expected|already exists|No space/.test(trouble)) repo.putOff(`${shortName(name)} is locked`);
      else refusals.push({ ...change, refused: `git would not take it (${trouble})` });
      continue;
    }
    if (to === undefined) sides.host.delete(name);
    else sides.host.set(name, to);
    agree(repo, name, change.guest);
    noteCarried(repo, change, to, change.losesTip);
  }
  return refusals;
}

function differences(repo: Repo, { host, guest }: RefSides): RefChange[] {
  const names = [...new Set([...Object.keys(repo.state.refs), ...host.keys(), ...guest.keys()])];
  return names.flatMap((name) => {
    const change = { name, agreed: repo.state.refs[name], host: host.get(name), guest: guest.get(name) };
    if (NOT_SHARED.test(name)) return [];
    if (repo.stage === 'fill' || change.host === change.guest) agree(repo, name, change.guest);
    return change.host === change.guest ? [] : { ...change, agreed: repo.state.refs[name] };
  });
}

/** Branches, tags and the other refs that all worktrees share. */
export function refsPart(repo: Repo, sides: RefSides): Part {
  const isPlain = ({ guest }: RefChange) => (guest === undefined ? sides.isIntact : OBJECT_ID.test(guest));
  const proposed = differences(repo, sides).filter((change) => change.guest !== change.agreed && isPlain(change));
  return {
    ids: proposed.flatMap(({ guest }) => guest ?? []),
    async apply(admitted) {
      const refusals = await carryUp(repo, proposed, sides, admitted);
      if (isEnding(repo)) await keepRefused(repo, refusals, sides.host);
      if (!sides.isIntact || !sides.isGuestReady()) return;
      const down = differences(repo, sides)
        .filter(({ agreed, guest }) => guest === agreed)
        .map(({ name, host, guest }): RefUpdate => ({ name, from: guest, to: host }));
      for (const { name, to } of updateRefFiles(repo.guest, down)) agree(repo, name, to);
    },
  };
}
