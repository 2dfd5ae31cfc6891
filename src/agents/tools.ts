import { claudeCode } from './claude-code.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';
import { openCode } from './opencode.ts';
import type { Tool } from './tool.ts';

export const GITHUB_HOSTS = ['github.com', '*.github.com', '*.githubusercontent.com', '*.githubcopilot.com', 'ghcr.io'];

/** By Agor's name for each. */
export const TOOLS = new Map<string | undefined, Tool>([
  ['claude-code', claudeCode],
  ['codex', codex],
  ['gemini', gemini],
  ['opencode', openCode],
  ['copilot', { hosts: [], keys: ['COPILOT_GITHUB_TOKEN'], keyHosts: GITHUB_HOSTS }],
  ['cursor', { hosts: [], keys: ['CURSOR_API_KEY'], keyHosts: ['*.cursor.sh', '*.cursor.com'] }],
]);

export function isModelKey(variable: string): boolean {
  return variable === 'USAI_API_KEY' || [...TOOLS.values()].some(({ keys }) => keys?.includes(variable));
}

/** A headless Chromium that an agent starts asks these for the time and for updates. */
const BROWSER_CALLS = ['clients2.google.com', '*.gvt1.com', 'update.googleapis.com'];

/** The hosts that a tool, or a program by its name, dials unasked. */
export function ownCallsOf(name: string | undefined): string[] {
  const tool = TOOLS.get(name) ?? [...TOOLS.values()].find(({ program }) => program !== undefined && program === name);
  return [...BROWSER_CALLS, ...(tool?.ownCalls ?? [])];
}
