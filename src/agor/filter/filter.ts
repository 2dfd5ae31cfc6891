import type { Log } from '../../base/log.ts';
import type { Handler, Responder } from '../../gate/handler.ts';
import { findRule } from '../../model/rules.ts';
import { formatHostPort, urlHostPort } from '../../net/hosts.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Task } from '../task.ts';
import { type Refused, refusalText, type Scope, scopeOf } from './scope.ts';
import { Vault } from './vault.ts';

/*
 * The daemon filter. Agor's daemon answers a task as it would the task's user, and some calls with no login at all. So
 * the guest talks to this in its place: calls.ts has what passes on the socket, and tool-table.ts what passes by MCP.
 */

const MOST_TOLD = 10;

/** What the parts of one task's filter share. */
export interface FilterContext {
  task: Task;
  daemonUrl: string;
  scope: Scope;
  vault: Vault;
  /** The guest's variables as they are on the host, which may give a key another address. */
  variables: Record<string, string>;
  /** The session's MCP servers as the daemon has them, by id. */
  servers: Map<string, Record<string, unknown>>;
  stateDir: string;
  worktree: string | undefined;
  /** Tells the user, once. */
  tell(refusal: Refused): void;
  beforeEnd(): Promise<unknown>;
  onLogin(user: unknown): void;
}

export interface FilterRequest {
  settings: Settings;
  variables: Record<string, string>;
  worktree: string | undefined;
  log: Log;
  tell(message: string): void;
  /** The call that reports the task's end waits for this. Agor then reads the branch, and newer Agor revokes the token. */
  beforeEnd(): Promise<unknown>;
  /** Gets the user's row from the daemon's reply. */
  onLogin(user: unknown): void;
}

export interface DaemonFilter {
  handler: Handler;
  vault: Vault;
}

/** The addresses at which a payload says that the daemon is. */
export function daemonUrlsOf({ daemonUrl, response }: Task): string[] {
  return [daemonUrl, response?.url].filter((url) => url !== undefined);
}

/** Undefined where the task has no daemon, or the operator has left the way to it open. */
export function daemonFilter(task: Task, { settings, log, tell, ...rest }: FilterRequest): DaemonFilter | undefined {
  const urls = daemonUrlsOf(task);
  if (urls[0] === undefined || settings.daemonAccess === 'open') return undefined;
  const told = new Set<string>();
  const context: FilterContext = {
    ...rest,
    task,
    daemonUrl: task.daemonUrl ?? new URL(urls[0]).origin,
    scope: scopeOf(task, settings),
    vault: new Vault(task, settings.expose, log),
    servers: new Map(),
    stateDir: settings.stateDir,
    tell(refusal) {
      if (told.has(refusal.opensWith) || told.size >= MOST_TOLD) return log.note(refusal.refused);
      told.add(refusal.opensWith);
      tell(refusalText(refusal));
    },
  };
  const addresses = urls.map((url) => formatHostPort(urlHostPort(url)));
  let responder: Promise<Responder> | undefined;
  const handler: Handler = {
    matches: (target) => findRule(addresses, target) !== undefined,
    purpose: () => "filter the calls to Agor's daemon",
    responder() {
      responder ??= import('./requests.ts').then(({ filterResponder }) => filterResponder(context));
      return responder;
    },
  };
  return { handler, vault: context.vault };
}
