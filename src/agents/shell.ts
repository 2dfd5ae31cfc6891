import { basename, join } from 'node:path';
import { readText } from '../base/files.ts';
import { hostUser } from '../base/host-user.ts';
import { warn } from '../base/output.ts';
import { KEY_WORD } from '../base/redact.ts';
import { contextFile } from '../model/layout.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { HomeFile } from '../protocol/job.ts';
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

/** The tool's variables from this shell, and the secrets that the gate keeps for them. */
function shellLogin({ name, keys = [], baseUrl = '', variables }: DirectTool, settings: Settings) {
  const taken = settings.usaiFor.some((each) => each === name) ? [] : [...keys, baseUrl, ...variables];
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

/** The agent of `run` or of a box, with the command to run. Only a command that is a known agent gets a folder. */
export async function shellAgent(
  site: Site,
  command: string[] = [],
): Promise<Agent & { tool?: string; command: string[] }> {
  const { settings, backend } = site;
  const [name = ''] = command;
  const direct = directTool(name);
  const { vendors, ...logins } = usaiLogins(settings.usaiFor);
  if (!direct) {
    const agent = await prepareAgent(site, { vendors });
    return { ...agent, command, spec: combine(agent.spec, logins), job: async (sandbox) => gatePartOf(sandbox, name) };
  }

  const found = findProgram(name);
  // Agor's users have ids, so no name of this form is one of theirs.
  const user = `shell:${hostUser()}`;
  const agent = await prepareAgent(site, { tool: direct.name, user, program: found && { ...found, name }, vendors });
  const { variables, secrets } = shellLogin(direct, settings);
  const isTranslated = settings.usaiFor.some((tool) => tool === direct.name);
  const own = {
    allow: isTranslated ? [] : direct.loginHosts.map((host) => ({ host })),
    homeFiles: agent.folder ? firstRunFiles(direct, agent.folder, isTranslated || secrets.length > 0) : [],
  };
  return {
    ...agent,
    tool: direct.name,
    command: withoutOwnSandbox(command, settings),
    spec: combine<Spec>(agent.spec, logins, own),
    async job(sandbox, ports) {
      const provider = direct.usesUsai
        ? await openCodeEnv(settings, backend, contextFile(sandbox.plan.runDir), warn)
        : {};
      return combine(await agent.job(sandbox, ports), { variables: { ...variables, ...provider }, secrets });
    },
  };
}
