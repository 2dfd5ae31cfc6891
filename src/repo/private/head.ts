import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { bareGit } from '../git.ts';
import { raw, toText } from '../guard/bytes.ts';
import { readHostHead } from './host-refs.ts';
import { branchOf } from './ref-files.ts';
import type { RefSides } from './refs.ts';
import { type Admitted, asLines, type Checkout, linesOf, OBJECT_ID, type Part, type Repo } from './repo.ts';
import { readString, replaceFile, writeFile } from './untrusted.ts';

/* One worktree's HEAD and its reflog. */

const ENTRY = /^([\da-f]{40,64}) ([\da-f]{40,64}) [^\0<>]*<[^\0<>]*> \d+ [+-]\d{4}(?:\t([^\0]*))?$/;
const MOST_ENTRIES = 5000;

export interface GuestHead {
  checkout: Checkout;
  head: string;
  log: string;
  /** The reflog's lines that the host has not had. */
  entries: string[];
}

function logOf(folder: string): string {
  const log = readString(join(folder, 'logs/HEAD'), 'latin1') ?? '';
  return log.slice(0, log.lastIndexOf('\n') + 1);
}

export function readGuestHead(checkout: Checkout): GuestHead {
  const head = readString(join(checkout.guest, 'HEAD'))?.trim() ?? '';
  const log = logOf(checkout.guest);
  const added = checkout.isFill ? [] : linesOf(log.slice(checkout.state.log.guest));
  return { checkout, head, log, entries: added.filter((line) => ENTRY.test(line)).slice(-MOST_ENTRIES) };
}

/** The branches that the guest has had checked out since the last pass, however briefly. */
export function branchesVisited({ head, entries, checkout }: GuestHead): string[] {
  const visits = entries.flatMap(
    (line) => /\t(?:checkout: moving from \S+ to |.*: returning to refs\/heads\/)([^ ]+)$/.exec(line)?.[1] ?? [],
  );
  const heads = [...(checkout.isFill ? [] : [head]), ...visits.map((name) => `ref: refs/heads/${toText(name)}`)];
  return heads.flatMap((each) => branchOf(each) ?? []);
}

function idsIn(entry: string): string[] {
  return entry.split(' ', 2).filter((id) => /[^0]/.test(id));
}

/** What the host's HEAD should be. On a branch that the host would not move, it is detached at the guest's commit. */
function wantedHead(head: string, { guest, standing }: RefSides): string | undefined {
  const branch = branchOf(head);
  if (branch === undefined) return OBJECT_ID.test(head) ? head : undefined;
  return standing.busy.has(branch.toLowerCase()) ? guest.get(branch) : head;
}

/** The message matters in a reftable, whose log only git can write: `git switch -` reads it. */
async function setHostHead({ checkout, entries }: GuestHead, wanted: string): Promise<boolean> {
  const message = toText(entries.findLast((line) => line.includes('\tcheckout: '))?.split('\t')[1] ?? 'agor-sandbox');
  const branch = branchOf(wanted);
  const set = branch
    ? ['symbolic-ref', '-m', message, 'HEAD', branch]
    : ['update-ref', '--no-deref', '-m', message, 'HEAD', wanted];
  return (await bareGit(checkout.host, set)).code === 0;
}

/** `hostLog` is from before this pass, so the entries that git wrote for our own updates give way to the guest's. */
function carryLog({ checkout, log, entries }: GuestHead, hostLog: string, admitted: Admitted): void {
  const { host, guest, state, isFill } = checkout;
  if (tryLstat(join(host, 'reftable'))) {
    state.log.guest = log.length;
    return;
  }
  const whole = entries.filter((line) => idsIn(line).every((id) => admitted.get(id) === 'commit'));
  if (whole.length > 0) writeFile(join(host, 'logs/HEAD'), raw(hostLog + asLines(whole)));
  const wanted = isFill ? hostLog : log + hostLog.slice(state.log.host);
  const isAsRead = () => logOf(guest) === log;
  const isDown = wanted === log || replaceFile(join(guest, 'logs/HEAD'), raw(wanted), isAsRead);
  state.log = { host: logOf(host).length, guest: isDown ? wanted.length : log.length };
}

export async function headPart(repo: Repo, read: GuestHead, sides: RefSides): Promise<Part> {
  const { checkout, head, entries } = read;
  const { state, isFill } = checkout;
  const [host = '', hostLog] = [await readHostHead(checkout.host), logOf(checkout.host)];
  const wanted = isFill ? undefined : wantedHead(head, sides);
  const goesUp = wanted !== undefined && wanted !== host && host === state.head;
  return {
    ids: [...(goesUp && OBJECT_ID.test(wanted) ? [wanted] : []), ...entries.flatMap(idsIn)],
    async apply(admitted) {
      const branch = branchOf(wanted);
      const isThere = branch
        ? sides.host.has(branch) || !sides.guest.has(branch)
        : admitted.get(wanted ?? '') === 'commit';
      if (wanted === host || (isFill && head === host)) {
        state.head = host;
      } else if (goesUp && isThere) {
        if (await setHostHead(read, wanted)) state.head = wanted;
        else repo.putOff('HEAD is locked');
      } else if ((isFill || host !== state.head) && sides.isGuestReady()) {
        const file = join(checkout.guest, 'HEAD');
        if (replaceFile(file, `${host}\n`, () => (readString(file)?.trim() ?? '') === head)) state.head = host;
      }
      carryLog(read, hostLog, admitted);
    },
  };
}
