import type { Tool } from './tool.ts';

export const CLAUDE_TOKEN_ADVICE = 'For a Claude subscription, paste the token of "claude setup-token" there.';

export const claudeCode: Tool = {
  hosts: ['api.anthropic.com'],
  program: 'claude',
  // The second lets it skip permission prompts as root, which it allows only in a sandbox.
  env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', IS_SANDBOX: '1' },
  keys: ['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN', 'CLAUDE_CODE_OAUTH_TOKEN'],
  baseUrl: 'ANTHROPIC_BASE_URL',
  ownCalls: [
    ...['*.anthropic.com', '*.datadoghq.com', '*.sentry.io', 'downloads.claude.ai', 'storage.googleapis.com'],
    ...['github.com', 'raw.githubusercontent.com'],
  ],
  translated: {
    key: 'ANTHROPIC_AUTH_TOKEN',
    // Tool search is a feature of Anthropic's own API, so it is told to list all its tools.
    env: { ENABLE_TOOL_SEARCH: 'false', CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' },
  },
  firstRun: { path: '~/.claude.json', text: '{"hasCompletedOnboarding":true}' },
  direct: { variables: ['ANTHROPIC_MODEL'], loginHosts: ['platform.claude.com', 'console.anthropic.com'] },
  state: {
    variables: { CLAUDE_CONFIG_DIR: 'claude' },
    own: ['claude/.credentials.json', 'claude/settings.json', 'claude/CLAUDE.md'],
    transcripts: {
      folder: 'claude/projects',
      // A project's memory/ is left out, since it holds instructions.
      file: /^[^/]+\/([^/]+\.jsonl|(?!memory\/)[^/]+\/(subagents|tool-results)\/.+)$/,
    },
  },
  settings: {
    folder: '.claude',
    variable: 'CLAUDE_CONFIG_DIR',
    part: 'claude',
    entries: ['CLAUDE.md', 'rules', 'skills', 'agents', 'commands', 'output-styles', 'hooks'],
    importing: ['CLAUDE.md', 'rules'],
    config: ['settings.json'],
    dropped: ['apiKeyHelper', 'awsAuthRefresh', 'awsCredentialExport', 'otelHeadersHelper', 'sandbox'],
    elsewhere: ['/etc/claude-code'],
    inCheckout: '.claude/settings.local.json',
    briefing: 'rules/agor-sandbox.md',
  },
};
