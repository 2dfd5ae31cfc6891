import { join } from 'node:path';
import * as z from 'zod/mini';
import type { AgentPart } from '../agents/agent.ts';
import { writeAtomic } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { optionalText, readRecord, textList, textMap } from '../base/record.ts';
import { readValue } from '../model/secrets.ts';
import { attachSandbox } from '../sandbox/open.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Settings } from '../settings/settings.ts';
import { settingsOfBox } from './given-settings.ts';

const setupSchema = z.object({
  version: z.literal(1),
  /** The tokens of host services, and the variables of `--env`. */
  secrets: textMap,
  /** What the box was made with, as flags by name. */
  settings: z.optional(z.record(z.string(), textList)),
  subfolder: optionalText,
  /** The agent that it was made for. */
  agent: z.optional(z.object({ program: z.string(), part: z.custom<AgentPart>() })),
});

type Setup = z.infer<typeof setupSchema>;

export interface Entered extends Pick<Setup, 'agent'> {
  sandbox: Sandbox;
  /** A box's settings. */
  madeWith?: Setup['settings'];
}

/** It lies beside the guest's folder, out of its sight, and goes with it. A task has none. */
function setupFile({ plan }: Sandbox): string {
  return join(plan.runDir, 'box.json');
}

/** Writes down what every later command in a new sandbox is given. */
export function letOthersEnter(sandbox: Sandbox, settings: Settings, agent?: Setup['agent']): Promise<void> {
  const setup = {
    version: 1,
    secrets: sandbox.variables,
    settings: settingsOfBox(settings),
    subfolder: sandbox.subfolder,
    agent,
  };
  return sandbox.lease.whileOpen(() => writeAtomic(setupFile(sandbox), JSON.stringify(setup)));
}

/** Joins a box or a task. */
export function enter(stateDir: string, name: string): Entered {
  const sandbox = attachSandbox(stateDir, name);
  const setup = readRecord(setupFile(sandbox), setupSchema);
  Object.assign(sandbox.variables, setup?.secrets);
  sandbox.subfolder = setup?.subfolder;
  return { sandbox, madeWith: setup?.settings, agent: setup?.agent };
}

/** Where the gate puts the key in, each command needs the key again, from where the box got it. */
export function checkKey({ plan: { gate } }: Sandbox, say: Say): void {
  const key = gate.usai?.key ?? gate.secrets?.find(({ name }) => name === 'USAI_API_KEY');
  if (key && !readValue(key))
    say('this box was created with USAI_API_KEY, which is not set now, so the command gets no key.');
}
