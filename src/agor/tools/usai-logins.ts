import { KEY_WORD } from '../../gate/secrets.ts';
import type { HomeFile } from '../../guest/job.ts';
import type { Settings } from '../../settings/settings.ts';

const VENDORS = { 'claude-code': 'api.anthropic.com', codex: 'api.openai.com' };

/** Tool search is a feature of Anthropic's own API, so Claude Code is told to list all its tools. */
export const TRANSLATED_ENV = { ENABLE_TOOL_SEARCH: 'false', CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' };

/** What these tools need in a box in order to start with no set-up of their own. */
export function usaiLogins(tools: Settings['usaiFor']): {
  hosts: string[];
  env: Record<string, string>;
  homeFiles: HomeFile[];
} {
  const [hasClaude, hasCodex] = [tools.includes('claude-code'), tools.includes('codex')];
  return {
    hosts: tools.map((tool) => VENDORS[tool]),
    env: {
      ...(hasClaude && { ...TRANSLATED_ENV, ANTHROPIC_AUTH_TOKEN: KEY_WORD }),
      ...(hasCodex && { CODEX_API_KEY: KEY_WORD }),
    },
    homeFiles: [
      ...(hasClaude ? [{ path: '~/.claude.json', text: '{"hasCompletedOnboarding":true}', isDefault: true }] : []),
      ...(hasCodex
        ? [{ path: '~/.codex/auth.json', text: JSON.stringify({ OPENAI_API_KEY: KEY_WORD }), isDefault: true }]
        : []),
    ],
  };
}
