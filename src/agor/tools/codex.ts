import { field, textField } from '../../base/json.ts';
import type { Payload } from '../payload.ts';

const MODE_VARIABLE = 'AGOR_CODEX_SANDBOX_MODE';

export interface CodexSandbox {
  readOnly: boolean;
  env: Record<string, string>;
  warning?: string;
}

/**
 * Codex would start a bubblewrap of its own, which cannot work inside ours. So ours takes its place, and has to be as
 * strict about files. `session` is the daemon's row, or undefined if the daemon did not answer.
 */
export function replaceCodexSandbox(payload: Payload, session: unknown): CodexSandbox {
  const mode =
    payload.env?.[MODE_VARIABLE] ?? textField(field(field(session, 'permission_config'), 'codex'), 'sandboxMode');
  if (mode === undefined && session === undefined) {
    const warning = "the daemon did not say whether this session is read-only, so Codex's own sandbox stays on.";
    return { readOnly: false, env: {}, warning };
  }
  return { readOnly: mode === 'read-only', env: { [MODE_VARIABLE]: 'danger-full-access' } };
}
