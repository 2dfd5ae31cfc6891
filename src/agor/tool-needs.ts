import { join } from 'node:path';
import type { Program } from '../agents/program.ts';
import { findProgram } from '../agents/program.ts';
import type { Tool } from '../agents/tool.ts';
import { TOOLS } from '../agents/tools.ts';
import { isDirectory, realPath } from '../base/paths.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';
import type { Settings } from '../settings/settings.ts';
import type { Executor } from './programs.ts';
import type { Session } from './session.ts';
import type { Task } from './task.ts';

export interface ToolNeeds {
  /** To mount read-only. */
  paths: string[];
  /** To put on the guest's PATH. */
  program?: Program & { name: string };
  env: Record<string, string>;
}

export function toolOf(task: Task): Tool | undefined {
  return TOOLS.get(task.tool);
}

/** What is not a known tool may use it. */
export function usesUsai(task: Task): boolean {
  const tool = toolOf(task);
  return tool === undefined || tool.usesUsai === true;
}

/** The addresses of this tool's API, if USAi is to stand in for it. */
export function vendorsOf(task: Task, { usaiFor }: Settings): string[] {
  const { hosts = [], baseUrl = '' } = (usaiFor.some((tool) => tool === task.tool) && toolOf(task)) || {};
  const saved = task.env[baseUrl] ?? '';
  return [...hosts, ...(isWebUrl(saved) ? [formatHostPort(urlHostPort(saved))] : [])];
}

/** A warning for a prompt whose tool gets no API host. */
export function toolWarning(task: Task): string | undefined {
  if (task.tool === undefined || toolOf(task)?.usesUsai || toolOf(task)?.hosts.length) return undefined;
  return `no API host is known for the tool ${JSON.stringify(task.tool)}. Open those that it needs with --allow.`;
}

/** A user can save any variable in Agor, so theirs never choose what is mounted. */
function daemonVariable(task: Task, name: string): string | undefined {
  return process.env[name] || (task.userVariables.includes(name) ? undefined : task.env[name]);
}

function managedPackage(task: Task, settings: Settings, executor: Executor): ToolNeeds | undefined {
  const version = daemonVariable(task, 'AGOR_VERSION') ?? executor.version;
  if (version === undefined || !/^\w[\w.+-]*$/.test(version)) return undefined;
  const folder = realPath(daemonVariable(task, 'AGOR_AGENTIC_TOOLS_DIR') ?? join(settings.agorHome, 'agentic-tools'));
  const path = join(folder, version, task.tool ?? '');
  if (!isDirectory(path)) return undefined;
  return {
    paths: [path],
    env: { AGOR_MANAGED_AGENTIC_TOOLS: '1', AGOR_VERSION: version, AGOR_AGENTIC_TOOLS_DIR: folder },
  };
}

/** `executor` is undefined when the image brings its own, and with it the tools. */
export function toolNeeds(task: Task, settings: Settings, executor: Executor | undefined): ToolNeeds {
  const tool = toolOf(task);
  const basics = { paths: [], env: {} };
  if (!tool || !executor) return basics;
  const managed = task.isNewAgor ? managedPackage(task, settings, executor) : undefined;
  if (managed) return managed;
  const program = tool.program && findProgram(tool.program);
  // The executor explains a missing program itself.
  if (!program || !tool.program) return basics;
  return { ...basics, program: { ...program, name: tool.program } };
}

const MODE_VARIABLE = 'AGOR_CODEX_SANDBOX_MODE';

/**
 * Codex would start a bubblewrap of its own, which cannot work inside ours. So ours takes its place, and has to be as
 * strict about files. `session` is undefined if the daemon did not answer.
 */
export function replaceCodexSandbox(task: Task, session: Session | undefined) {
  const mode = task.env[MODE_VARIABLE] ?? session?.codexSandboxMode;
  if (mode === undefined && session === undefined) {
    return { warning: "the daemon did not say whether this session is read-only, so Codex's own sandbox stays on." };
  }
  return { readOnly: mode === 'read-only', env: { [MODE_VARIABLE]: 'danger-full-access' } };
}
