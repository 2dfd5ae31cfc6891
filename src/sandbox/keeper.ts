import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { parseJson } from '../base/json.ts';
import type { Log } from '../base/log.ts';
import { launcherCommand } from '../base/package.ts';
import type { ProcessId } from '../base/processes.ts';
import { identify } from '../base/processes.ts';
import { startDetached } from '../base/spawn.ts';
import { waitFor } from '../base/wait.ts';
import { closeInherited } from '../protocol/descriptors.ts';
import { killAbandoned } from './command.ts';
import type { Sandbox } from './sandbox.ts';

/* A keeper is a background process that owns an idle sandbox, a box or a spare. However it ends, the sandbox goes too. */

const SWEEP_MS = 500;

export interface Background<Order> {
  id: ProcessId;
  /** It does nothing before this, so a record can name it first. If we die instead, it exits. */
  begin(order: Order): Promise<void>;
}

/** Runs agor-sandbox again, in a session of its own. Its order goes by stdin, so that it is in no file and no argv. */
export async function detach<Order>(args: string[], env: NodeJS.ProcessEnv): Promise<Background<Order>> {
  const { pid, stdin } = await startDetached([...launcherCommand(), ...args], { env });
  return {
    id: identify(pid),
    begin: (order) => new Promise((resolve) => stdin.end(JSON.stringify(order), () => resolve())),
  };
}

export function notForUsers(): Failure {
  return new Failure(Exit.usage, 'this command is only for agor-sandbox itself.', 'See "agor-sandbox --help".');
}

/** The first step of such a process. `parse` returns undefined for what is no order. */
export function readOrder<Order>(parse: (json: unknown) => Order | undefined): Order {
  closeInherited();
  const order = isatty(0) ? undefined : parse(parseJson(readFileSync(0, 'utf8')));
  if (order) return order;
  throw notForUsers();
}

interface Vigil<T> {
  expiresAt: number;
  /** The folder whose changes may end the wait. */
  watched: string;
  /** Returns the caller's own reason to stop, if there is one. */
  look(isOpen: boolean): T | undefined;
}

async function sweep(sandbox: Sandbox, log: Log): Promise<never> {
  const note = (message: string) => log.note(message);
  for (; ; await sleep(SWEEP_MS)) await killAbandoned(sandbox, note).catch((error) => note(asFailure(error).message));
}

/** Waits until the sandbox's time is up or it is removed, and kills abandoned commands meanwhile. */
export function keep<T>(
  sandbox: Sandbox,
  log: Log,
  { expiresAt, watched, look }: Vigil<T>,
): Promise<T | 'removed' | 'ttl'> {
  void sweep(sandbox, log);
  return waitFor(watched, (): T | 'removed' | 'ttl' | undefined => {
    const isOpen = sandbox.lease.isOpen();
    const reason = look(isOpen);
    if (reason !== undefined || !isOpen) return reason ?? 'removed';
    return Date.now() >= expiresAt ? 'ttl' : undefined;
  });
}
