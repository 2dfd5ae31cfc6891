import * as z from 'zod/mini';
import { CLAUDE_TOKEN_ADVICE } from '../agents/claude-code.ts';
import { Exit, Failure } from '../base/failure.ts';
import { someText } from '../base/json.ts';
import type { Settings } from '../settings/settings.ts';
import type { Task } from './task.ts';
import { upkeepParams } from './upkeep/params.ts';

/** Agor's own code, which often names no path and runs on every keystroke of autocomplete. Exact names only. */
const UPKEEP = new Set([
  ...['clone', 'branch.add', 'branch.remove', 'branch.clean'].map((name) => `git.${name}`),
  ...['repo.inspect', 'repo.realign-origin', 'repo.delete', 'managed-credentials.reconcile'].map(
    (name) => `git.${name}`,
  ),
  ...['clean', 'archive', 'delete', 'inspect', 'filesystem.status', 'upload.materialize'].map(
    (name) => `branch.${name}`,
  ),
  ...['list', 'browse', 'read'].map((name) => `branch.files.${name}`),
  ...['publish', 'validate', 'land'].map((name) => `branch.artifact.${name}`),
  ...['knowledge.read', 'knowledge.write', 'agor-yml.import', 'agor-yml.export'].map((name) => `branch.${name}`),
  ...['branch.gateway.slack-file-upload', 'codex.auth-file', 'claude.auth-file'],
  ...['unix.sync-branch', 'unix.sync-repo', 'unix.sync-user'],
]);

/** The only clean-up that Agor carries out itself. Any other is a command from the repository's settings. */
const BUILT_IN_CLEANUP = 'git clean -fdX';

const cleanupSchema = z.object({ cleanup: z.object({ command: someText }) });

type Shell = Settings['onHost'][number];

const SHELL_RISKS: Record<Shell, string> = {
  environments: "runs the repository's scripts, which the sandboxed agent can edit",
  terminals: "opens a shell that spans all of a user's branches",
};

function shellOf({ command, payload }: Task): Shell | undefined {
  if (command === 'zellij.attach' || command === 'zellij.tab') return 'terminals';
  if (command === 'environment.lifecycle' || command === 'environment.logs') return 'environments';
  const cleanup = UPKEEP.has(command) ? cleanupSchema.safeParse(payload.params).data?.cleanup.command : undefined;
  return cleanup === undefined || cleanup === BUILT_IN_CLEANUP ? undefined : 'environments';
}

/** Where a command runs. A name that is not known never runs on the host. */
export function placeOf(task: Task, { onHost }: Settings): 'sandbox' | 'upkeep' | 'app' | 'shell' {
  const { command } = task;
  const shell = shellOf(task);
  if (shell && !onHost.includes(shell)) {
    if (command.startsWith('environment.')) return 'app';
    const fix = UPKEEP.has(command)
      ? `Set the repository's clean-up command to "${BUILT_IN_CLEANUP}", the only one that Agor runs.`
      : `To run it on the host, outside any sandbox, add --on-host ${shell} to the template.`;
    throw new Failure(Exit.refused, `${command} is refused, because it ${SHELL_RISKS[shell]}.`, fix);
  }
  if (UPKEEP.has(command) && command.endsWith('.auth-file') && upkeepParams(task).operation !== 'delete') {
    const what = 'this login would be a file on the host, which no sandbox sees.';
    throw new Failure(Exit.refused, what, `Save an API key in Agor's settings. ${CLAUDE_TOKEN_ADVICE}`);
  }
  if (UPKEEP.has(command)) return 'upkeep';
  if (shell) return 'shell';
  if (/^(zellij|environment)\./.test(command)) {
    const what = `${command} is refused: it is a terminal or environment command that this version does not know.`;
    throw new Failure(Exit.refused, what, 'Upgrade agor-sandbox. Unknown commands never run on the host.');
  }
  if (task.isUtility) {
    const what = `${command} is refused: it is one of Agor's own commands that this version does not know.`;
    throw new Failure(Exit.refused, what, 'It would not find its files in a sandbox, so upgrade agor-sandbox.');
  }
  return 'sandbox';
}
