import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../../base/hosts.ts';
import { isDirectory, realPath } from '../../base/paths.ts';
import type { Settings } from '../../settings/settings.ts';
import { type Executor, findProgram, type Program } from '../programs.ts';
import type { Task } from '../task.ts';

export interface Tool {
  /** The hosts of its API. */
  hosts: string[];
  /** What old Agor runs from PATH. */
  program?: string;
  usesUsai?: boolean;
  env?: Record<string, string>;
  /** The variable in which a user can save another address for its API. */
  baseUrl?: string;
  keyVariable?: string;
  /** Hosts that it calls for its own ends, each with how often in a run. No prompt needs them. */
  ownCalls?: Record<string, number>;
}

const ALWAYS = Number.POSITIVE_INFINITY;

/** A headless Chromium that an agent starts asks these for the time and for updates. */
export const BROWSER_CALLS: Record<string, number> = {
  'clients2.google.com': ALWAYS,
  '*.gvt1.com': ALWAYS,
  'update.googleapis.com': ALWAYS,
};

/** By Agor's name for each. OpenCode's one host, USAi, is opened by the backend. */
const TOOLS = new Map<string, Tool>([
  [
    'claude-code',
    {
      hosts: ['api.anthropic.com'],
      program: 'claude',
      baseUrl: 'ANTHROPIC_BASE_URL',
      keyVariable: 'ANTHROPIC_API_KEY',
      ownCalls: {
        '*.anthropic.com': ALWAYS,
        '*.datadoghq.com': ALWAYS,
        '*.sentry.io': ALWAYS,
        'downloads.claude.ai': ALWAYS,
      },
      // The second lets it skip permission prompts as root, which it allows only in a sandbox.
      env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', IS_SANDBOX: '1' },
    },
  ],
  [
    'codex',
    {
      hosts: ['api.openai.com'],
      program: 'codex',
      baseUrl: 'OPENAI_BASE_URL',
      keyVariable: 'OPENAI_API_KEY',
      ownCalls: { 'chatgpt.com': ALWAYS, '*.chatgpt.com': ALWAYS, 'github.com': 2, 'api.github.com': 2 },
    },
  ],
  [
    'gemini',
    {
      hosts: ['generativelanguage.googleapis.com'],
      baseUrl: 'GOOGLE_GEMINI_BASE_URL',
      keyVariable: 'GEMINI_API_KEY',
      ownCalls: { 'play.googleapis.com': ALWAYS },
      // It runs inside the executor, on Node's own fetch, which uses a proxy only when told to (22.21 and later).
      env: { NODE_USE_ENV_PROXY: '1' },
    },
  ],
  [
    'opencode',
    {
      hosts: [],
      program: 'opencode',
      usesUsai: true,
      ownCalls: { 'models.dev': ALWAYS, 'opencode.ai': ALWAYS, '*.opencode.ai': ALWAYS },
    },
  ],
  ['copilot', { hosts: [] }],
  ['cursor', { hosts: [] }],
]);

export interface ToolNeeds {
  hosts: string[];
  /** To mount read-only. */
  paths: string[];
  /** To put on the guest's PATH. */
  program?: Program & { name: string };
  env: Record<string, string>;
  problem?: Failure;
}

export function toolOf(task: Pick<Task, 'tool'>): Tool | undefined {
  return TOOLS.get(task.tool ?? '');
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
  const name = task.tool;
  if (name === undefined || name === 'opencode' || TOOLS.get(name)?.hosts.length) return undefined;
  return `no API host is known for the tool ${JSON.stringify(name)}. Open those that it needs with --allow.`;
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
  if (program && tool.program) return { ...basics, paths: program.paths, program: { ...program, name: tool.program } };
  // Only a server that we must start ourselves is an error here. The executor explains any other missing tool itself.
  if (!startsOpenCode(task) || settings.acqAgent === 'opencode' || settings.image) return basics;
  const fix = 'Install it with "npm install -g opencode-ai" where the daemon can find it.';
  return { ...basics, problem: new Failure(Exit.setup, 'opencode is not on PATH.', fix) };
}

/** Old Agor's executor dials an OpenCode server and starts none. One on the host would run the agent's tools there. */
export function startsOpenCode(task: Task): boolean {
  return task.command === 'prompt' && task.tool === 'opencode' && !task.isNewAgor;
}
