import type { Driver } from '../backends/driver.ts';
import { authorityOf } from '../gate/certificate.ts';
import type { Handler } from '../gate/handler.ts';
import { secretsHandler, usaiHandler } from '../gate/handlers.ts';
import type { SandboxPlan } from '../model/plan.ts';
import type { GatePlan } from '../model/rules.ts';
import { placeholderOf, type Secret } from '../model/secrets.ts';
import { notOfHost } from '../net/host-trust.ts';

/** What one job has of secrets, besides the files that its plan names. */
export interface JobSecrets {
  /** The USAi key, where it is in no file. */
  key?: string;
  keyFile?: string;
  /** Those that came with a payload. */
  fromPayload?: Secret[];
  /** Those that arrive while the job runs. */
  held?: Secret[];
  /** They come before the gate's own. */
  handlers?: Handler[];
}

/** A job's part of the gate, and what its guest is told of it. */
export async function gateFor(
  sandbox: SandboxPlan,
  driver: Driver,
  stateDir: string,
  { key, keyFile, fromPayload = [], held = [], handlers = [] }: JobSecrets,
) {
  const { gate = { rules: sandbox.allow, servers: [], repos: [] } as GatePlan } = sandbox;
  const address = key === undefined ? undefined : driver.usaiAddress(sandbox);
  const ofUsai = address ? [{ name: 'USAI_API_KEY', hosts: [address], file: keyFile, value: key }] : [];
  const secrets = [...(gate.secrets ?? []), ...ofUsai, ...fromPayload];
  const usai = gate.usai && { ...gate.usai, key: { ...gate.usai.key, value: key ?? process.env.USAI_API_KEY?.trim() } };
  const authority = await authorityOf(stateDir);
  const ofTools = gate.authorities ? notOfHost(gate.authorities.map(({ file }) => file)) : [];
  const trusted = [...(driver.missingAuthorities?.() ?? []), ...ofTools, authority.cert];
  const own = [...(usai ? [usaiHandler(usai, stateDir)] : []), secretsHandler(() => [...secrets, ...held])];
  return {
    options: { ...gate, usaiAddress: address, handlers: [...handlers, ...own] },
    env: Object.fromEntries(secrets.map(({ name }) => [name, placeholderOf(name)])),
    trust: trusted.join('\n'),
  };
}
