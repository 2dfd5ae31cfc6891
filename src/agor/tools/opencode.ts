import { digest } from '../../base/ids.ts';
import type { Tool } from './tool.ts';

export const openCode: Tool = {
  // Its one host, USAi, is opened by the backend.
  hosts: [],
  program: 'opencode',
  usesUsai: true,
  ownCalls: { 'models.dev': Infinity, 'opencode.ai': Infinity, '*.opencode.ai': Infinity },
  direct: { variables: [], loginHosts: [] },
  state: { variables: { XDG_DATA_HOME: 'data' }, own: ['data/opencode/auth.json', 'data/opencode/mcp-auth.json'] },
  settings: {
    folder: '.config/opencode',
    entries: ['AGENTS.md', 'agent', 'agents', 'command', 'commands', 'skill', 'skills'],
    config: ['opencode.json', 'opencode.jsonc'],
    dropped: ['provider', 'model', 'small_model', 'plugin'],
    elsewhere: ['/etc/opencode'],
  },
};

/** OpenCode keeps conversations in a database, beside logins and permissions. So each session has its own. */
export function databaseOf(session: string): string {
  return `data/opencode/session-${digest(session)}.db`;
}

/** The folder of the state in which a conversation arrives. It exists from the copy until the import has succeeded. */
export const HANDOVER = 'handover';
