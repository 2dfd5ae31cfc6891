import { contains } from '../base/paths.ts';
import { KEY_WORD } from '../base/redact.ts';
import type { Place, Tool } from './tool.ts';

/** Codex runs a hook, and reads a project's settings, only if its user has trusted that path. */
function withTrust({ projects, hooks, ...rest }: Record<string, unknown>, { host, guest, workspace }: Place) {
  const entriesOf = (table: unknown) => Object.entries(table ?? {});
  const here = entriesOf(projects).filter(([folder]) => workspace.some((path) => contains(folder, path)));
  const { state, ...events } = Object.fromEntries(entriesOf(hooks));
  const moved = entriesOf(state).map(([key, trust]) => [
    contains(host, key) ? guest + key.slice(host.length) : key,
    trust,
  ]);
  return {
    ...rest,
    ...(here.length > 0 && { projects: Object.fromEntries(here) }),
    ...(hooks !== undefined && { hooks: { ...events, state: Object.fromEntries(moved) } }),
  };
}

export const codex: Tool = {
  hosts: ['api.openai.com'],
  program: 'codex',
  keys: ['OPENAI_API_KEY', 'CODEX_API_KEY'],
  baseUrl: 'OPENAI_BASE_URL',
  ownCalls: ['chatgpt.com', '*.chatgpt.com', 'github.com', 'api.github.com', 'codeload.github.com'],
  translated: { key: 'CODEX_API_KEY' },
  firstRun: { path: '~/.codex/auth.json', text: JSON.stringify({ OPENAI_API_KEY: KEY_WORD }) },
  direct: { variables: [], loginHosts: ['auth.openai.com', 'chatgpt.com'] },
  state: {
    variables: { CODEX_HOME: 'codex', CODEX_SQLITE_HOME: 'codex' },
    own: ['codex/auth.json', 'codex/config.toml', 'codex/AGENTS.md'],
    snapshots: ['codex/shell_snapshots'],
    transcripts: { folder: 'codex/sessions', file: /\.jsonl(\.zst)?$/ },
  },
  settings: {
    folder: '.codex',
    variable: 'CODEX_HOME',
    part: 'codex',
    entries: ['*.md', '*.config.toml', 'prompts', 'skills', 'rules', 'agents', 'hooks', 'hooks.json'],
    moreConfig: /^(.*\.config\.toml|agents|hooks\.json)$/,
    writes: 'skills',
    config: ['config.toml'],
    dropped: ['notify', 'sqlite_home', 'log_dir'],
    adapt: withTrust,
    elsewhere: ['/etc/codex', '~/.agents/skills'],
    briefing: 'AGENTS.md',
  },
};
