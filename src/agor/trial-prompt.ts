import type { Api } from './login.ts';
import type { ScratchBranch } from './scratch-branch.ts';

/** The tools that can run a command unattended, each with the mode in which it asks for no permission. */
export const UNATTENDED: Record<string, string> = {
  opencode: 'yolo',
  'claude-code': 'bypassPermissions',
  codex: 'allow-all',
  gemini: 'yolo',
};

export type TrialPrompt = Awaited<ReturnType<typeof sendPrompt>>;

/** Opens a session in the branch, and sends it one prompt. */
export async function sendPrompt(
  api: Api,
  branch: ScratchBranch,
  tool: string,
  model: string | undefined,
  prompt: string,
) {
  const provider = tool === 'opencode' ? 'usai' : undefined;
  const { session_id: sessionId } = await api('POST', '/sessions', {
    branch_id: branch.id,
    agentic_tool: tool,
    permission_config: { mode: UNATTENDED[tool] },
    status: 'idle',
    git_state: { ref: branch.name, base_sha: 'unknown', current_sha: 'unknown' },
    model_config: model && { mode: 'exact', provider, model, updated_at: new Date().toISOString() },
  });
  const sent = await api('POST', `/sessions/${sessionId}/prompt`, { prompt });
  const taskId = sent.taskId ?? sent.task_id ?? '';
  return {
    taskId,
    async state() {
      const { status = '', error_message: reason } = await api('GET', `/tasks/${taskId}`);
      return { status, reason, hasEnded: ['completed', 'failed', 'stopped', 'timed_out'].includes(status) };
    },
    stop: () => api('POST', `/sessions/${sessionId}/stop`, {}),
    async countAgentMessages() {
      const { rows } = await api('GET', `/messages?task_id=${taskId}`);
      return rows.filter(({ role, type }) => role === 'assistant' && type !== 'system').length;
    },
  };
}
