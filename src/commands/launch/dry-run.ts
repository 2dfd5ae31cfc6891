import { stateFolder } from '../../agor/agent-state.ts';
import { placeOf } from '../../agor/commands.ts';
import { type Payload, userOf } from '../../agor/payload.ts';
import { executorCommand, findExecutor } from '../../agor/programs.ts';
import { Failure } from '../../base/failure.ts';
import { findNode } from '../../base/node.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { quoteWord, quoteWords } from '../../base/shell.ts';
import type { HostServices } from '../../sandbox/attachment.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { previewSandbox } from '../../sandbox/open.ts';
import type { Mount, Settings } from '../../settings/settings.ts';
import { readHostGit } from '../../workspace/host-git.ts';
import { planExecutor, taskSpec } from './plan.ts';
import { survey, workspaceOf } from './survey.ts';

/** The JSON plan. */
interface Preview {
  name: string | null;
  backend: string;
  where: 'sandbox' | 'host';
  mounts: Mount[];
  allow: string[];
  /** Variables that every command gets. */
  env: Record<string, string>;
  commands: string[][];
  /** Servers that start inside, beside the executor. */
  sidecars: string[][];
  /** The text of the generated files, by path. */
  files: Record<string, string>;
  warnings: string[];
}

async function previewTask(payload: Payload, settings: Settings, services?: HostServices): Promise<Preview> {
  const workspace = workspaceOf(payload, settings);
  const git = settings.allow.includes('origin') ? await readHostGit(workspace, settings) : undefined;
  const facts = { ...(await survey(payload, settings, workspace, {}, git?.origin)), services };
  const state = facts.workspace && stateFolder(settings.stateDir, userOf(payload), facts.workspace.worktree);
  const found = { ...facts, state };
  const sandbox = previewSandbox(
    taskSpec(payload, settings, found),
    sandboxName(settings.prefix, payload.params.taskId),
  );
  const job = planExecutor(payload, settings, found, sandbox);
  const { name, backend, mounts, allow, env, files, create, remove } = sandbox;
  const removal = remove ? [...remove.steps, remove.list] : [];
  return {
    ...{ name, backend, where: 'sandbox', mounts, allow, env },
    commands: [...create, job, ...removal].map(({ argv }) => argv),
    sidecars: job.job.sidecars.map(({ argv }) => argv),
    files,
    warnings: [...facts.problems.map(({ message }) => message), ...facts.warnings, ...facts.backend.notes],
  };
}

function previewHost(settings: Settings): Preview {
  const executor = findExecutor(settings);
  const isMissing = executor instanceof Failure;
  return {
    ...{ name: null, backend: settings.backend, where: 'host', mounts: [], allow: [], env: {} },
    commands: [executorCommand(findNode().path, isMissing ? 'agor-executor' : executor.file)],
    sidecars: [],
    files: {},
    warnings: isMissing ? [executor.message] : [],
  };
}

function asLines({ name, backend, where, mounts, allow, env, commands, sidecars }: Preview): string[] {
  const variables = Object.entries(env).map(([key, value]) => `${key}=${quoteWord(value)}`);
  const lines = [
    where === 'host' ? '# on the host, after the git guard' : `# sandbox ${name} on ${backend}`,
    ...mounts.map(({ path, readOnly }) => `# mount ${quoteWord(path)} ${readOnly ? 'read-only' : 'writable'}`),
    ...allow.map((entry) => `# allow ${entry}`),
    ...sidecars.map((argv) => `# sidecar ${quoteWords(argv)}`),
    ...(variables.length > 0 ? [`export ${variables.join(' ')}`] : []),
    ...commands.map(quoteWords),
  ];
  // A line break in a path would start a line of its own.
  return lines.map((line) => `[dry-run] ${line.replaceAll('\n', "'$'\\n''")}`);
}

/** Prints the plan. It creates nothing, and writes nothing to disk. */
export async function dryRun(payload: Payload, settings: Settings, services?: HostServices): Promise<number> {
  const preview =
    placeOf(payload, settings) === 'sandbox' ? await previewTask(payload, settings, services) : previewHost(settings);
  for (const warning of preview.warnings) warn(`warning: ${warning}`);
  if (settings.json) printJson(preview);
  else print(asLines(preview).join('\n'));
  return 0;
}
