import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { treeKiller } from './kill.ts';

/** Set for every child, so that one that left its process group can still be found. */
const JOB_VARIABLE = 'AGOR_SANDBOX_JOB';

/** What `ps` shows for a job's launcher. With "node" or the command's words in it, a `pkill` would end the job. */
export function titleFor(jobFile: string): string {
  // A title has only the room of the arguments that it replaces.
  return `agor-sandbox ${jobFile.slice(-40)}`;
}

export function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has already ended.
  }
}

export function findProcesses(file: 'cmdline' | 'environ', matches: (entries: string[]) => boolean): number[] {
  return readdirSync('/proc')
    .map(Number)
    .filter((pid) => {
      try {
        return pid > 0 && pid !== process.pid && matches(readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0'));
      } catch {
        return false;
      }
    });
}

export function markedProcesses(jobFile: string): number[] {
  return findProcesses('environ', (entries) => entries.includes(`${JOB_VARIABLE}=${jobFile}`));
}

/** The programs of one job. None of them outlives the guest launcher. */
export class Children {
  /** From then on, the end of one of them is no failure. */
  areKilled = false;
  readonly #jobFile: string;
  readonly #groups: number[] = [];
  readonly #treeKillers: (() => void)[] = [];

  constructor(jobFile: string) {
    this.#jobFile = jobFile;
    process.on('exit', () => this.killAll());
  }

  start([file = '', ...args]: string[], env: NodeJS.ProcessEnv, stdio: StdioOptions): ChildProcess {
    const child = spawn(file, args, { env: { ...env, [JOB_VARIABLE]: this.#jobFile }, stdio, detached: true });
    if (child.pid !== undefined) this.#groups.push(child.pid);
    return child;
  }

  /** What is in the job now goes with it, also if a signal ends the parent by which alone it can be traced. */
  async rememberTree(): Promise<void> {
    this.#treeKillers.push(treeKiller(this.#jobFile));
  }

  killAll(): void {
    for (const kill of this.#treeKillers.splice(0)) kill();
    if (this.areKilled || this.#groups.length === 0) return;
    this.areKilled = true;
    for (const group of this.#groups) send(-group, 'SIGKILL');
    // More than one pass, for what was forked during the last.
    for (let pass = 0; pass < 20; pass++) {
      const left = markedProcesses(this.#jobFile);
      if (left.length === 0) return;
      for (const pid of left) send(pid, 'SIGKILL');
    }
  }
}
