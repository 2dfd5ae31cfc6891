import { stateFolder } from '../../agor/agent-state.ts';
import { placeOf } from '../../agor/commands.ts';
import { executorCommand, findExecutor } from '../../agor/programs.ts';
import type { Task } from '../../agor/task.ts';
import { Failure } from '../../base/failure.ts';
import { findNode } from '../../base/node.ts';
import { print, printJson, warn } from '../../base/output.ts';
import type { HostServices } from '../../sandbox/attachment.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { planOf } from '../../sandbox/open.ts';
import { type Preview, previewOf, previewText } from '../../sandbox/preview.ts';
import type { Settings } from '../../settings/settings.ts';
import { readHostGit } from '../../workspace/host-git.ts';
import { planExecutor, taskSpec } from './plan.ts';
import { survey, workspaceOf } from './survey.ts';

type Warned = Preview & { warnings: string[] };

async function previewTask(task: Task, settings: Settings, services?: HostServices): Promise<Warned> {
  const workspace = workspaceOf(task, settings);
  const git = settings.allow.includes('origin') ? await readHostGit(workspace, settings) : undefined;
  const facts = { ...(await survey(task, settings, workspace, {}, git?.origin)), services };
  const state = facts.workspace && stateFolder(settings.stateDir, task.user, facts.workspace.worktree);
  const found = { ...facts, state };
  const sandbox = planOf(taskSpec(task, settings, found), sandboxName(settings.prefix, task.id));
  return {
    ...previewOf(sandbox, settings, planExecutor(task, settings, found, sandbox)),
    warnings: [...facts.problems.map(({ message }) => message), ...facts.warnings, ...facts.backend.notes],
  };
}

function previewHost(settings: Settings): Warned {
  const executor = findExecutor(settings);
  const isMissing = executor instanceof Failure;
  return {
    name: null,
    backend: settings.backend,
    where: 'host',
    mounts: [],
    allow: [],
    env: {},
    commands: [executorCommand(findNode().path, isMissing ? 'agor-executor' : executor.file)],
    sidecars: [],
    files: {},
    warnings: isMissing ? [executor.message] : [],
  };
}

/** Prints the plan. It creates nothing, and writes nothing to disk. */
export async function dryRun(task: Task, settings: Settings, services?: HostServices): Promise<number> {
  const preview =
    placeOf(task, settings) === 'sandbox' ? await previewTask(task, settings, services) : previewHost(settings);
  for (const warning of preview.warnings) warn(`warning: ${warning}`);
  const heading =
    preview.where === 'host' ? 'on the host, after the git guard' : `sandbox ${preview.name} on ${preview.backend}`;
  if (settings.json) printJson(preview);
  else print(previewText(heading, preview));
  return 0;
}
