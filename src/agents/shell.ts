import { basename, join } from 'node:path';
import { readText } from '../base/files.ts';
import { hostUser } from '../base/host-user.ts';
import { warn } from '../base/output.ts';
import { KEY_WORD } from '../base/redact.ts';
import { contextFile } from '../model/layout.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { HomeFile } from '../protocol/job.ts';
import type { JobSpec } from '../sandbox/job-types.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Site } from '../sandbox/site.ts';
import type { Settings } from '../settings/settings.ts';
import type { Agent } from './agent.ts';
import { gatePartOf, prepareAgent } from './agent.ts';
import { withPlaceholders } from './keys.ts';
import { openCodeEnv } from './opencode-provider.ts';
import { findProgram } from './program.ts';
import { TOOLS } from './tools.ts';

/* An agent that a person starts from a shell, with no Agor to hand it a key. */

/** The agent that this program is, with Agor's name for it. */
function directTool(program: string) {
  const [name, tool] = [...TOOLS].find(([, each]) => each.program === program) ?? [];
  return name && tool?.direct ? { ...tool, ...tool.direct, name } : undefined;
}

type DirectTool = NonNullable<ReturnType<typeof directTool>>;

function isTranslated({ name }: DirectTool, { usaiFor }: Settings): boolean {
  return usaiFor.some((tool) => tool === name);
}

/** The tool's variables from this shell, and the secrets that the gate keeps for them. */
function shellLogin(tool: DirectTool, settings: Settings) {
  const { keys = [], baseUrl = '', variables } = tool;
  const taken = isTranslated(tool, settings) ? [] : [...keys, baseUrl, ...variables];
  const set = taken.flatMap((variable) => (process.env[variable] ? [[variable, process.env[variable]]] : []));
  return withPlaceholders(Object.fromEntries(set), settings);
}

function firstRunFiles({ firstRun, settings }: DirectTool, state: string, hasKey: boolean): HomeFile[] {
  if (!firstRun || !settings?.part || !hasKey) return [];
  return [{ path: join(state, settings.part, basename(firstRun.path)), text: firstRun.text, isDefault: true }];
}

/** Codex's own sandbox cannot start inside ours. For a user who has made it read-only it stays on, and nothing runs. */
function withoutOwnSandbox([program = '', ...args]: string[], { home }: Settings): string[] {
  const config = join(process.env.CODEX_HOME || join(home, '.codex'), 'config.toml');
  const staysOn = program !== 'codex' || /^\s*sandbox_mode\s*=\s*.read-only/m.test(readText(config) ?? '');
  return [program, ...(staysOn ? [] : ['-c', 'sandbox_mode="danger-full-access"']), ...args];
}

/** What these tools need in a box in order to start with no set-up of their own. */
function usaiLogins(names: Settings['usaiFor']) {
  const tools = names.flatMap((name) => TOOLS.get(name) ?? []);
  const variables = tools.map(({ translated }) => translated && { ...translated.env, [translated.key]: KEY_WORD });
  return {
    vendors: tools.flatMap(({ hosts }) => hosts),
    env: Object.assign({}, ...variables) as Record<string, string>,
    homeFiles: tools.flatMap(({ firstRun }) => (firstRun ? { ...firstRun, isDefault: true } : [])),
  };
}

/** What a shell tells the agents by, which a process in the background must be handed. */
export function loginVariables(): string[] {
  const tools = [...TOOLS.values()].filter(({ direct }) => direct);
  return tools.flatMap(({ keys = [], baseUrl, direct, settings }) =>
    [...keys, baseUrl, ...(direct?.variables ?? []), settings?.variable].filter((name) => name !== undefined),
  );
}

export const SECOND_AGENT =
  'an agent is already at work here, so this one keeps its conversations apart from that one.';

export const SHELL_AGENTS = [...TOOLS.values()].flatMap(({ direct, program }) => (direct && program) || []);

/** The command as it is run, and what it gets anew each time: the caller's key, and its hosts. */
export async function shellCommand(
  { settings, backend }: Site,
  sandbox: Sandbox,
  command: string[],
): Promise<JobSpec & { command: string[] }> {
  const direct = directTool(command[0] ?? '');
  if (!direct) return { ...gatePartOf(sandbox, command[0]), command };
  const { variables, secrets } = shellLogin(direct, settings);
  const provider = direct.usesUsai ? await openCodeEnv(settings, backend, contextFile(sandbox.plan.runDir), warn) : {};
  return {
    ...gatePartOf(sandbox, direct.name),
    command: withoutOwnSandbox(command, settings),
    rules: isTranslated(direct, settings) ? [] : [...direct.hosts, ...direct.loginHosts],
    variables: { ...variables, ...provider },
    secrets,
  };
}

/** The part of `run` or of a box in its sandbox. Only a `program` that is a known agent is mounted, and gets a folder. */
export async function shellAgent(site: Site, program = '', isInBox = false): Promise<Agent & { tool?: string }> {
  const { settings } = site;
  const direct = directTool(program);
  const { vendors, ...logins } = usaiLogins(settings.usaiFor);
  if (!direct) {
    const agent = await prepareAgent(site, { vendors });
    return { ...agent, spec: combine(agent.spec, logins), job: async () => ({}) };
  }

  const found = findProgram(program);
  // Agor's users have ids, so no name of this form is one of theirs.
  const user = `shell:${hostUser()}`;
  const request = { tool: direct.name, user, program: found && { ...found, name: program }, vendors, isInBox };
  const agent = await prepareAgent(site, request);
  const hasKey = isTranslated(direct, settings) || shellLogin(direct, settings).secrets.length > 0;
  const own = {
    allow: isTranslated(direct, settings) ? [] : direct.loginHosts.map((host) => ({ host })),
    homeFiles: agent.folder ? firstRunFiles(direct, agent.folder, hasKey) : [],
  };
  return { ...agent, tool: direct.name, spec: combine<Spec>(agent.spec, logins, own) };
}
