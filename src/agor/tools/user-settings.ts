/** Where a tool finds what its user has told it. Logins and history lie in the same folders, and are not named. */
export interface UserSettings {
  /** Below the home folder, unless `variable` moves it. */
  folder: string;
  variable?: string;
  /** Its part of a state folder. Without one it is at the same place in the guest's home. */
  part?: string;
  /** Instructions, skills and the like, as files or folders. */
  entries: string[];
  /** Files of settings, of which the first that exists is taken, under the first name. */
  config: string[];
  /** Top-level settings that would not work inside, or that tell of other projects. */
  dropped: string[];
  /** Folders that it also reads, such as that of an administrator's policy. */
  elsewhere: string[];
  /** The file among its instructions that the briefing goes into. */
  briefing?: string;
}

export const USER_SETTINGS: Record<string, UserSettings> = {
  'claude-code': {
    folder: '.claude',
    variable: 'CLAUDE_CONFIG_DIR',
    part: 'claude',
    entries: ['CLAUDE.md', 'rules', 'skills', 'agents', 'commands', 'output-styles', 'hooks'],
    config: ['settings.json'],
    dropped: ['apiKeyHelper', 'awsAuthRefresh', 'awsCredentialExport', 'otelHeadersHelper', 'sandbox'],
    elsewhere: ['/etc/claude-code'],
    briefing: 'rules/agor-sandbox.md',
  },
  codex: {
    folder: '.codex',
    variable: 'CODEX_HOME',
    part: 'codex',
    entries: ['AGENTS.md', 'AGENTS.override.md', 'prompts', 'skills', 'rules'],
    config: ['config.toml'],
    dropped: ['projects', 'notify', 'sqlite_home', 'log_dir'],
    elsewhere: ['/etc/codex', '~/.agents/skills'],
    briefing: 'AGENTS.md',
  },
  gemini: {
    folder: '.gemini',
    part: 'gemini',
    entries: ['GEMINI.md', 'commands', 'skills', 'agents', 'policies'],
    config: ['settings.json'],
    dropped: [],
    elsewhere: ['/etc/gemini-cli'],
    briefing: 'GEMINI.md',
  },
  opencode: {
    folder: '.config/opencode',
    entries: ['AGENTS.md', 'agent', 'agents', 'command', 'commands', 'skill', 'skills'],
    config: ['opencode.json', 'opencode.jsonc'],
    dropped: ['provider', 'model', 'small_model', 'plugin'],
    elsewhere: ['/etc/opencode'],
  },
};
