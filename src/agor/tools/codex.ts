import type { Session } from '../session.ts';
import type { Task } from '../task.ts';

const MODE_VARIABLE = 'AGOR_CODEX_SANDBOX_MODE';

export interface CodexSandbox {
  readOnly: boolean;
  env: Record<string, string>;
  warning?: string;
}

/**
 * Codex would start a bubblewrap of its own, which cannot work inside ours. So ours takes its place, and has to be as
 * strict about files. `session` is undefined if the daemon did not answer.
 */
export function replaceCodexSandbox(task: Task, session: Session | undefined): CodexSandbox {
  const mode = task.env[MODE_VARIABLE] ?? session?.codexSandboxMode;
  if (mode === undefined && session === undefined) {
    const warning = "the daemon did not say whether this session is read-only, so Codex's own sandbox stays on.";
    return { readOnly: false, env: {}, warning };
  }
  return { readOnly: mode === 'read-only', env: { [MODE_VARIABLE]: 'danger-full-access' } };
}
