import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { packageFile } from '../../base/package.ts';
import type { BackendPlan, Endpoint, SandboxRequest } from '../../model/plan.ts';
import { findRule, parseTarget } from '../../model/rules.ts';
import { quickStep } from '../../model/step.ts';
import { formatHostPort, type HostPort, isLocalhost, isThisHost, urlHostPort } from '../../net/hosts.ts';
import type { Route } from '../../protocol/job.ts';
import { orderMounts } from '../../repo/mounts.ts';
import type { Mount, Settings } from '../../settings/settings.ts';
import { recordMounts, separateFiles } from '../fixed-mounts.ts';
import { acqEnv } from './env.ts';
import type { Flavour } from './flavour.ts';
import { renderKit } from './kit.ts';
import { rulesIn } from './tier.ts';

export interface AcqHost {
  name: string;
  acq: string;
  flavour: Flavour;
  settings: Settings;
  kitTemplate: string;
  tierHosts: string;
  /** The sandbox gets its own key, not acq's global one. */
  ownKey: boolean;
  /** acq's global secrets stay out. */
  ownStore: boolean;
  sshAgent?: string;
}

/** A plan with the parts that only acq's driver reads. */
export interface AcqPlan extends BackendPlan {
  /** Where the create leaves files that show whether guest and host see the same. */
  trialFolder?: string;
  /** The commands that a shell starts have their stdio in the channel. The executor's goes through "acq exec". */
  carriesShellStdio?: boolean;
}

function mountArgument({ path, readOnly }: Mount): string {
  const character = /[:,;\n]/.exec(path)?.[0];
  if (character === undefined) return readOnly ? `${path}:ro` : path;
  const what = `acq cannot mount ${JSON.stringify(path)}, because its path contains ${JSON.stringify(character)}.`;
  throw new Failure(Exit.input, what, 'Rename that folder, or use --backend local.');
}

/** The operator's own preferences would swap the worktree for a clone, run its set-up, and add their kits. */
function withoutPreferences(): Record<string, string> {
  const noExtras = packageFile('kits', 'no-extras');
  // acq splits this list at spaces. A blank list also overrides the configured one, though not by any promise.
  return { ACQ_CLONE: '0', ACQ_ACTIVATE_PROJECT_ENV: '0', ACQ_EXTRA_KITS: /\s/.test(noExtras) ? ' ' : noExtras };
}

/** Every way of the backend's own by which a guest might get to a server. Its own loopback is none. */
function ownRoutesTo({ host }: HostPort, { everyRoute, routes }: Flavour): Route[] {
  if (!isThisHost(host)) return routes.map((route) => ({ ...route, host }));
  return everyRoute.filter((route) => route.proxied || !isLocalhost(route.host));
}

export function planAcq(request: SandboxRequest, host: AcqHost): AcqPlan {
  const { name, runDir, endpoints, gatePort } = request;
  const { acq, flavour, settings, ownKey } = host;
  const { folders, copies } = separateFiles(request, 'acq');
  const scratch = { path: join(runDir, 'scratch'), readOnly: false };
  const asked = orderMounts([...folders, ...recordMounts(request)]);
  // sbx refuses a first mount that is read-only.
  const mounts = asked[0]?.readOnly ? [scratch, ...asked] : [...asked, scratch];
  const closed = request.closed.flatMap((entry) => parseTarget(entry) ?? []);
  // The gate still carries the rest of what such a rule allows.
  const isClosed = (rule: HostPort) => closed.some((target) => findRule([formatHostPort(rule)], target));
  const open = endpoints.filter((endpoint) => !isClosed(endpoint));
  const onHost = open.filter((endpoint) => isThisHost(endpoint.host));
  const elsewhere = open.filter((endpoint) => !onHost.includes(endpoint));
  const allow = request.allow.filter((rule) => !isClosed(rule));
  const own = flavour.plan({
    name,
    runDir,
    scratch: scratch.path,
    hostPorts: [...new Set([...onHost.map(({ port }) => port), gatePort])],
    allow: [...elsewhere, ...allow],
  });
  const secretStore = host.ownStore ? join(runDir, 'secrets') : undefined;
  const kit = join(runDir, 'agor-daemon-egress');
  const createArgv = [
    ...[acq, 'create', settings.acqAgent, ...mounts.map(mountArgument), '--name', name],
    ...[kit, ...settings.kit].flatMap((reference) => ['--kit', reference]),
    ...(settings.image ? ['--image', settings.image] : []),
    ...own.createFlags,
  ];
  const routesTo = (endpoint: Endpoint) => {
    if (endpoint.viaGate) return [{ host: endpoint.host, proxied: true }];
    return flavour.routes.map((route) => (onHost.includes(endpoint) ? route : { ...route, host: endpoint.host }));
  };
  // acq refuses to create before the key is stored, and "acq rm" leaves the key behind.
  const secret = (verb: string) => quickStep(`acq secret ${verb}`, [acq, 'secret', verb, name, 'usai'], settings);
  return {
    mounts,
    allow: [...own.otherAllow, ...own.kitAllow],
    folders: [scratch.path],
    files: {
      [join(kit, 'spec.yaml')]: renderKit(host.kitTemplate, own.kitAllow, request.context, own.kitCommands),
      ...own.files,
    },
    copies,
    env: {
      ...acqEnv(host.name),
      ...withoutPreferences(),
      // "acq rm" never deletes these records.
      ACQ_PROVENANCE_DIR: join(runDir, 'provenance'),
      // A store of its own keeps acq's global secrets out of this sandbox.
      ...(secretStore && { ACQ_SECRET_STORE_DIR: secretStore }),
      ...(host.sshAgent && { SSH_AUTH_SOCK: host.sshAgent }),
      ...own.env,
    },
    create: [
      // It stores the key, and then fails if another backend is installed but logged out. With no key the create fails.
      ...(ownKey ? [{ ...secret('set'), stdin: 'usai-key' as const, mayFail: true }] : []),
      { what: 'acq create', argv: createArgv, timeoutMs: settings.createTimeout },
    ],
    enter: [acq, ...flavour.enter(name)],
    remove: {
      steps: [quickStep('acq rm', [acq, 'rm', name], settings), ...(ownKey ? [secret('rm')] : [])],
      list: quickStep('acq ls', [acq, 'ls', '-q'], settings),
      leftovers: own.leftovers,
    },
    secretStore,
    alsoOpen: rulesIn(host.tierHosts),
    direct: [urlHostPort(settings.usaiUrl), ...(settings.acqSecret.length > 0 ? allow : [])].map(formatHostPort),
    trialFolder: own.kitCommands.length > 0 ? scratch.path : undefined,
    carriesShellStdio: flavour.carriesShellStdio,
    guest: {
      node: 'node',
      channel: { port: gatePort, routes: flavour.routes },
      closed: closed.map((target) => ({ port: target.port, routes: ownRoutesTo(target, flavour) })),
      env: {},
      links: Object.entries(copies).map(([path, target]) => ({ path, target })),
      forwards: endpoints.map((endpoint) => ({
        ...endpoint,
        routes: routesTo(endpoint),
      })),
    },
  };
}
