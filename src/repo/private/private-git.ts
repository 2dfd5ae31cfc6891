import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorText } from '../../base/failure.ts';
import { listDir, makePrivateDir, removeTree, writeAtomic } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import type { Say } from '../../base/output.ts';
import { realPath, tryLstat } from '../../base/paths.ts';
import { readRecord } from '../../base/record.ts';
import { run } from '../../base/spawn.ts';
import { GIT_VIEW, type GitWorkspace, type PrivateGitPlace, privateGitOf } from '../../model/private-git.ts';
import { passOver } from '../../protocol/debug.ts';
import { Quarantine } from '../guard/quarantine.ts';
import { identityOf } from '../guard/writable.ts';
import { adopt } from './adopt.ts';
import { dropObjects } from './objects.ts';
import { isIntact, pass } from './pass.ts';
import type { Repo, Stage } from './repo.ts';
import { emptyRepoState, type State, stateSchema } from './state.ts';
import { submodulesOf } from './submodules.ts';
import { readString } from './untrusted.ts';

/*
 * A sandbox never writes to the host's git directory. It has a private one, in the state directory, and passes carry
 * its work to the host and the host's to it. There is one for each worktree. The caller holds its lock.
 */

const MOST_TOLD = 50;
/** The host's git may hold a lock for a moment. */
const RETRY_MS = [100, 400, 1500];

export function readState(folder: string): State | undefined {
  return readRecord(join(folder, 'state.json'), stateSchema);
}

export class PrivateGit {
  readonly #stateDir: string;
  readonly #place: PrivateGitPlace;
  #state: State;
  #saved: string;

  constructor(stateDir: string, workspace: GitWorkspace) {
    this.#stateDir = realPath(stateDir);
    this.#place = privateGitOf(stateDir, workspace);
    const stored = readState(this.#place.folder);
    this.#state = stored ?? PrivateGit.#emptyState(workspace);
    this.#saved = JSON.stringify(stored);
  }

  static #emptyState({ worktree, gitDir, record }: GitWorkspace): State {
    const workspace = { worktree, gitDir, record };
    return { version: 1, workspace, identity: identityOf(worktree) ?? '', repos: {}, told: [], heard: 0 };
  }

  #repo(stage: Stage, putOff: Repo['putOff'] = () => {}): Repo {
    const { workspace, repos, told } = this.#state;
    repos[''] ??= emptyRepoState();
    return {
      host: workspace.gitDir,
      guest: this.#place.gitDir,
      staging: join(this.#place.folder, 'staging', digest('')),
      view: GIT_VIEW,
      top: workspace.worktree,
      worktree: workspace.worktree,
      record: workspace.record,
      isSubmodule: false,
      hostConfig: readString(join(workspace.gitDir, 'config'), 'latin1') ?? '',
      state: repos[''],
      stage,
      stateDir: this.#stateDir,
      tell: (message) => void (told.includes(message) || told.length >= MOST_TOLD || told.push(message)),
      putOff,
    };
  }

  /** The repository and its submodules, as far as they are known. */
  repos(repo = this.#repo('live')): Repo[] {
    return [repo, ...submodulesOf(repo, this.#state).flatMap((submodule) => this.repos(submodule))];
  }

  #save(): void {
    const text = JSON.stringify(this.#state);
    if (text !== this.#saved) writeAtomic(join(this.#place.folder, 'state.json'), text);
    this.#saved = text;
  }

  /** What root has written must not lock out the repository's owner, who is also the guest's user. */
  async #giveToOwner(): Promise<void> {
    const { gitDir } = this.#state.workspace;
    const { uid = 0, gid = 0 } = tryLstat(gitDir) ?? {};
    if (process.getuid?.() !== 0 || uid === 0) return;
    await run(['chown', '-hR', '--from=0', `${uid}:${gid}`, gitDir, this.#place.gitDir], {
      env: { PATH: '/usr/bin:/bin' },
    });
  }

  /** One pass over the repository and its submodules. Returns what the host could not take yet. */
  async carry(stage: Stage): Promise<string[]> {
    const putOff: string[] = [];
    const carryFrom = async (repo: Repo) => {
      await pass(repo);
      for (const submodule of isIntact(repo) ? submodulesOf(repo, this.#state) : []) await carryFrom(submodule);
    };
    if (!tryLstat(this.#state.workspace.gitDir)) return [];
    try {
      await carryFrom(this.#repo(stage, (reason) => putOff.push(reason)));
    } finally {
      this.#save();
      await this.#giveToOwner();
    }
    return putOff;
  }

  /** Makes the host's side of the worktrees and submodules that the task added. No guest may be at work. */
  async adopt(): Promise<void> {
    await adopt(this.#repo('end'), this.#state).finally(() => this.#save());
  }

  /** The folder itself stays, since a sandbox may have it mounted. `saveIn` gets what it held. */
  #startOver(workspace: GitWorkspace, saveIn?: string): void {
    const { gitDir, folder } = this.#place;
    if (saveIn) makePrivateDir(saveIn);
    for (const name of listDir(gitDir)) {
      if (saveIn && !tryLstat(join(gitDir, name))?.isSymbolicLink()) renameSync(join(gitDir, name), join(saveIn, name));
      removeTree(join(gitDir, name));
    }
    removeTree(join(folder, 'staging'));
    this.#state = PrivateGit.#emptyState(workspace);
  }

  /** For a first writer. Only what differs from the host's is written. */
  async fill(workspace: GitWorkspace): Promise<void> {
    makePrivateDir(this.#place.gitDir);
    const isSame =
      this.#state.identity === identityOf(workspace.worktree) && this.#state.workspace.record === workspace.record;
    if (!isSame || !isIntact(this.#repo('fill'))) this.#startOver(workspace);
    Object.assign(this.#state, { told: [], heard: 0 });
    await this.carry('fill').catch(async (error) => {
      passOver('filling the private git directory')(error);
      this.#startOver(workspace);
      await this.carry('fill');
    });
  }

  /** For a writer that finds it in use, or left so. False if it has to be filled instead. */
  async join(workspace: GitWorkspace, tell: Say): Promise<boolean> {
    try {
      const isUsable =
        this.#state.identity === identityOf(workspace.worktree) &&
        this.#state.repos[''] &&
        isIntact(this.#repo('live'));
      await this.carry(isUsable ? 'live' : 'end');
      if (!isUsable) this.tellUnheard(tell);
      return Boolean(isUsable);
    } catch (error) {
      const saveIn = new Quarantine(this.#stateDir).placeFor(this.#place.gitDir);
      this.#startOver(workspace, saveIn);
      tell(
        `git: an earlier task's git directory could not be carried to the repository (${errorText(error)}). It is saved in ${saveIn}. Open it only in a sandbox.`,
      );
      return false;
    }
  }

  /** The pass after the last writer. It throws unless the host has all that it may have. */
  async finish(): Promise<void> {
    let putOff = await this.carry('last');
    for (const pause of RETRY_MS) {
      if (putOff.length === 0) return;
      await sleep(pause);
      putOff = await this.carry('last');
    }
    if (putOff.length > 0) throw new Error(putOff.join(', '));
  }

  /** Frees what the host now has, where the guest can borrow it back. */
  lighten(seesSubmodules: boolean): void {
    for (const repo of this.repos()) {
      if (!repo.isSubmodule || seesSubmodules) dropObjects(repo);
    }
  }

  tellUnheard(say: Say): void {
    const { told, heard } = this.#state;
    for (const message of told.slice(heard)) say(`git: ${message}`);
    this.#state.heard = told.length;
    this.#save();
  }
}
