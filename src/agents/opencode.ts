import { digest } from '../base/ids.ts';
import type { Place, Tool } from './tool.ts';

/** OpenCode does not start if a `{file:PATH}` is missing. Such a file holds a key, unless it is a prompt. */
function withoutKeyFiles(config: Record<string, unknown>, { isShown }: Place) {
  const keep = (reference: string, path: string) => (isShown(path) ? reference : '');
  return JSON.parse(JSON.stringify(config), (name, value) =>
    typeof value === 'string' && !/^(prompt|template)$/.test(name) ? value.replace(/\{file:([^}]+)\}/g, keep) : value,
  );
}

export const openCode: Tool = {
  // Its one host, USAi, is opened by the backend.
  hosts: [],
  program: 'opencode',
  usesUsai: true,
  ownCalls: ['models.dev', 'opencode.ai', '*.opencode.ai'],
  direct: { variables: [], loginHosts: [] },
  state: { variables: { XDG_DATA_HOME: 'data' }, own: ['data/opencode/auth.json', 'data/opencode/mcp-auth.json'] },
  settings: {
    folder: '.config/opencode',
    entries: ['*.md', 'agent', 'agents', 'command', 'commands', 'skill', 'skills', 'prompts', 'rules'],
    // acq's kit has the guest's opencode.jsonc, so all three become one file of another name.
    config: ['config.json', 'opencode.json', 'opencode.jsonc'],
    configInGuest: 'opencode.json',
    dropped: ['provider', 'model', 'small_model', 'plugin'],
    adapt: withoutKeyFiles,
    elsewhere: ['/etc/opencode', '~/.agents/skills', '~/.claude/skills', '~/.claude/CLAUDE.md'],
  },
};

/** OpenCode keeps conversations in a database, beside logins and permissions. So each session has its own. */
export function databaseOf(session: string): string {
  return `data/opencode/session-${digest(session)}.db`;
}

/** The folder of the state in which a conversation arrives. It exists from the copy until the import has succeeded. */
export const HANDOVER = 'handover';
