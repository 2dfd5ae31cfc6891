import { join } from 'node:path';
import { type Executor, findProgram, type Program } from '../agor/programs.ts';
import type { Task } from '../agor/task.ts';
import { isDirectory, realPath } from '../base/paths.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';
import type { Settings } from '../settings/settings.ts';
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

/** A headless Chromium that an agent starts asks these for the time and for updates. */
const BROWSER_CALLS = ['clients2.google.com', '*.gvt1.com', 'update.googleapis.com'];

/** The hosts that a tool, or a program by its name, dials unasked. */
export function ownCallsOf(name: string | undefined): string[] {
  const tool = TOOLS.get(name) ?? [...TOOLS.values()].find(({ program }) => program !== undefined && program === name);
  return [...BROWSER_CALLS, ...(tool?.ownCalls ?? [])];
}

export interface ToolNeeds {
  hosts: string[];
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

function managedPackage(task: Task, settings: Settings, executor: Executor): Omit<ToolNeeds, 'hosts'> | undefined {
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
  const basics = { hosts: tool?.hosts ?? [], paths: [], env: tool?.env ?? {} };
  if (!tool || !executor) return basics;
  const managed = task.isNewAgor ? managedPackage(task, settings, executor) : undefined;
  if (managed) return { ...basics, ...managed, env: { ...basics.env, ...managed.env } };
  const program = tool.program && findProgram(tool.program);
  // The executor explains a missing program itself.
  if (!program || !tool.program) return basics;
  return { ...basics, paths: program.paths, program: { ...program, name: tool.program } };
}
