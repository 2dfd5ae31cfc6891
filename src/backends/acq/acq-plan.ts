import { join } from 'node:path';
import { packageFile } from '../../base/package.ts';
import { orderMounts, readOnlyMounts } from '../../model/mounts.ts';
import type { BackendPlan, SandboxRequest } from '../../model/plan.ts';
import { findRule, parseTarget } from '../../model/rules.ts';
import type { Endpoint, Mount } from '../../model/spec.ts';
import { formatHostPort, type HostPort, isLocalhost, isThisHost, urlHostPort } from '../../net/hosts.ts';
import type { Route } from '../../protocol/job.ts';
import { separateFiles } from '../fixed-mounts.ts';
import type { AcqHost } from './calls.ts';
import { acqCalls } from './calls.ts';
import { acqEnv } from './env.ts';
import type { Flavour } from './flavour.ts';
import { renderKit } from './kit.ts';
import { rulesIn } from './tier.ts';

/** acq's own part of a plan. */
interface AcqPlan {
  /** Where the create leaves files that show whether guest and host see the same. */
  trialFolder?: string;
  /** The commands that a shell starts have their stdio in the channel. The executor's goes through "acq exec". */
  carriesShellStdio?: boolean;
}

export function acqPlanOf({ own }: BackendPlan): AcqPlan {
  return own as AcqPlan;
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

/** acq mounts each folder at its own path, so the guest launcher puts these together. */
function gitMounts({ git }: SandboxRequest): Mount[] {
  if (!git) return [];
  return [...readOnlyMounts(git.stores ?? [git.gitDir]), { path: git.source, readOnly: false }];
}

export function planAcq(request: SandboxRequest, host: AcqHost): BackendPlan {
  const { name, runDir, endpoints, gatePort } = request;
  const { flavour, settings } = host;
  const { folders, copies } = separateFiles(request, 'acq');
  const scratch = { path: join(runDir, 'scratch'), readOnly: false };
  const asked = orderMounts([...folders.filter(({ source }) => !source), ...gitMounts(request)]);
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
  const routesTo = (endpoint: Endpoint) => {
    if (endpoint.viaGate) return [{ host: endpoint.host, proxied: true }];
    return flavour.routes.map((route) => (onHost.includes(endpoint) ? route : { ...route, host: endpoint.host }));
  };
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
    ...acqCalls(host, { name, mounts, kit, flags: own.createFlags, leftovers: own.leftovers }),
    secretStore,
    canUnmount: true,
    alsoOpen: rulesIn(host.tierHosts),
    direct: [urlHostPort(settings.usaiUrl), ...(settings.acqSecret.length > 0 ? allow : [])].map(formatHostPort),
    own: {
      trialFolder: own.kitCommands.length > 0 ? scratch.path : undefined,
      carriesShellStdio: flavour.carriesShellStdio,
    } satisfies AcqPlan,
    guest: {
      node: 'node',
      git: request.git,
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
