import { CLAUDE_TOKEN_ADVICE } from '../agents/claude-code.ts';
import type { Settings } from '../settings/settings.ts';

/** Who must save a key, and where. */
export function loginAdvice({ usaiFor }: Settings): { what: string; fix: string } {
  const except = usaiFor.length > 0 ? ` Only ${usaiFor.join(' and ')} can do without, by USAi.` : '';
  return {
    what: `a login that is kept on this host does not reach a sandbox.${except}`,
    fix: `Each person who sends prompts, you too, saves a key in Agor, under User Settings and the agent's name. ${CLAUDE_TOKEN_ADVICE}`,
  };
}
