import { join } from 'node:path';
import { readText } from '../../base/files.ts';
import type { Say } from '../../base/output.ts';
import { KEY_WORD } from '../../gate/secrets.ts';
import type { HomeFile } from '../../guest/job.ts';
import type { Settings } from '../../settings/settings.ts';
import { STATE_PARTS } from '../agent-state.ts';
import { withPlaceholders } from '../payload-secrets.ts';

/* An agent that a person starts from a shell, with no Agor to hand it a key. */

interface DirectTool {
  /** Agor's name for it. */
  tool: string;
  /** What it takes from the user's shell. Keys among them become placeholders. */
  variables: string[];
  /** What a login from inside needs, besides its API. */
  loginHosts: string[];
}

export const DIRECT_TOOLS = new Map<string | undefined, DirectTool>([
  [
    'claude',
    {
      tool: 'claude-code',
      variables: [
        'ANTHROPIC_API_KEY',
        'ANTHROPIC_AUTH_TOKEN',
        'CLAUDE_CODE_OAUTH_TOKEN',
        'ANTHROPIC_BASE_URL',
        'ANTHROPIC_MODEL',
      ],
      loginHosts: ['platform.claude.com', 'console.anthropic.com'],
    },
  ],
  [
    'codex',
    {
      tool: 'codex',
      variables: ['OPENAI_API_KEY', 'CODEX_API_KEY', 'OPENAI_BASE_URL'],
      loginHosts: ['auth.openai.com', 'chatgpt.com'],
    },
  ],
  ['opencode', { tool: 'opencode', variables: [], loginHosts: [] }],
]);

/** The tool's variables from this shell, and the secrets that the gate keeps for them. */
export function shellLogin({ tool, variables }: DirectTool, settings: Settings, say: Say) {
  const isTranslated = settings.usaiFor.some((each) => each === tool);
  const set = (isTranslated ? [] : variables).flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : []));
  return withPlaceholders(Object.fromEntries(set), settings, undefined, say);
}

/** Files that spare the user a first-run wizard, where there is a key already. */
export function firstRunFiles({ tool }: DirectTool, state: string, hasKey: boolean): HomeFile[] {
  const files = {
    'claude-code': { path: join(state, STATE_PARTS.claude, '.claude.json'), text: '{"hasCompletedOnboarding":true}' },
    codex: { path: join(state, STATE_PARTS.codex, 'auth.json'), text: JSON.stringify({ OPENAI_API_KEY: KEY_WORD }) },
  }[tool];
  return files && hasKey ? [{ ...files, isDefault: true }] : [];
}

/** Codex's own sandbox cannot start inside ours. For a user who has made it read-only it stays on, and nothing runs. */
export function withoutOwnSandbox([program = '', ...args]: string[], { home }: Settings): string[] {
  const config = join(process.env.CODEX_HOME || join(home, '.codex'), 'config.toml');
  const staysOn = program !== 'codex' || /^\s*sandbox_mode\s*=\s*.read-only/m.test(readText(config) ?? '');
  return [program, ...(staysOn ? [] : ['-c', 'sandbox_mode="danger-full-access"']), ...args];
}
