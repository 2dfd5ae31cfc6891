import type { Tool } from './tool.ts';

/** Gemini keeps its files in `.gemini` below this folder of the state, which leads to its part. */
export const GEMINI_HOME = 'gemini-home';

export const gemini: Tool = {
  hosts: ['generativelanguage.googleapis.com'],
  keys: ['GEMINI_API_KEY'],
  baseUrl: 'GOOGLE_GEMINI_BASE_URL',
  // At each start it tries to download ripgrep, and searches without it if that fails.
  ownCalls: ['play.googleapis.com', 'github.com'],
  state: {
    variables: { GEMINI_CLI_HOME: GEMINI_HOME },
    own: ['gemini/oauth_creds.json', 'gemini/settings.json', 'gemini/GEMINI.md'],
    transcripts: { folder: 'gemini/tmp', file: /^[^/]+\/chats\/.+\.jsonl?$/ },
  },
  settings: {
    folder: '.gemini',
    part: 'gemini',
    home: GEMINI_HOME,
    entries: ['GEMINI.md', 'commands', 'skills', 'agents', 'policies'],
    importing: ['GEMINI.md'],
    config: ['settings.json'],
    dropped: [],
    elsewhere: ['/etc/gemini-cli', '~/.agents/skills'],
    briefing: 'GEMINI.md',
  },
};
