import type { Settings } from '../../settings/settings.ts';
import type { Task } from '../task.ts';
import { toolOf } from '../tool-needs.ts';

/** What is one task's own. All of it comes from the payload or from the daemon's replies, and none from the guest. */
export interface Scope {
  task?: string;
  session?: string;
  user: string;
  /** The names of its tool's keys. */
  keys: string[];
  tool?: string;
  access: Settings['daemonAccess'];
  /** The MCP tools of `--allow-tool`. */
  openTools: string[];
  /** These four are known once the executor has read its session and its branch. */
  branch?: string;
  repo?: string;
  /** The session that its own was forked from. */
  parent?: string;
  /** The user who made its session. */
  creator?: string;
  /** The messages that it has created. */
  messages: Set<string>;
  /** The MCP servers that its session has. */
  servers: Set<string>;
}

export function scopeOf(task: Task, { daemonAccess, allowTool }: Settings): Scope {
  return {
    task: task.id,
    session: task.sessionId,
    user: task.user,
    keys: toolOf(task)?.keys ?? [],
    tool: task.tool,
    access: daemonAccess,
    openTools: allowTool,
    messages: new Set(),
    servers: new Set(),
  };
}

/** A missing id is nobody's. */
export function isOneOf(id: unknown, ...own: (string | undefined)[]): id is string {
  return typeof id === 'string' && own.includes(id);
}

/** Why a call is refused, and the setting that would let it through. */
export interface Refused {
  refused: string;
  opensWith: string;
}

/** A name that the guest chose, as it may stand in a message. */
export function shownName(name: string): string {
  return /^[\w./-]{1,100}$/.test(name) ? name : 'NAME';
}

export function refusalText({ refused, opensWith }: Refused): string {
  return `${refused} To allow that, add \`${opensWith}\` to the settings of agor-sandbox.`;
}
