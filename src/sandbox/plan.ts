import { isAbsolute } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { distDir, packageFile } from '../base/package.ts';
import { contains, linksAlong, realPath } from '../base/paths.ts';
import { contextFile, guestDir, guestFiles, runDirOf } from '../model/layout.ts';
import { checkMounts, orderMounts } from '../model/mounts.ts';
import type { BackendPlan, Plan } from '../model/plan.ts';
import { PLAN_FORMAT } from '../model/plan.ts';
import { opensLoopback, refuseIfOpensLoopback } from '../model/rules.ts';
import { usaiKey } from '../model/secrets.ts';
import type { Endpoint, LabelledPaths, Mount, Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import { repoNames, storedHosts } from '../model/stored-rules.ts';
import type { Workspace, WritableFolders } from '../model/workspace.ts';
import { formatHostPort, type HostPort, isLowPort, isThisHost, parseHostPorts } from '../net/hosts.ts';
import { extraMounts, workspaceMounts } from '../repo/mounts.ts';
import { privatePaths } from '../settings/paths.ts';
import type { AttachmentRequest } from './services.ts';
import type { Site } from './site.ts';

/** What a plan is made from, besides a spec. */
export type Ground = Pick<Site, 'settings' | 'backend'> & Partial<Pick<Site, 'workspace' | 'services'>>;

/** Stands for the gate's port where none is held, as in a dry run. */
const MADE_UP_PORT = 49152;

export function attachmentRequest(
  { settings, workspace }: Ground,
  name: string,
  port = MADE_UP_PORT,
): AttachmentRequest {
  return { name, runDir: runDirOf(settings.stateDir, name), port, worktree: workspace?.worktree };
}

function uniqueBy<T>(items: T[], key: (item: T) => string): T[] {
  return items.filter((item, index) => items.findIndex((other) => key(other) === key(item)) === index);
}

/** An allowed port on the host's loopback needs a forward, like the daemon's. */
function asEndpoint({ host, port = 0 }: HostPort): Endpoint {
  return { host: host.startsWith('host.') ? 'localhost' : host, port, viaGate: true };
}

/** The folders of the host's PATH that the guest can see, in the same order. */
function mountedOnPath(mounts: Mount[]): string[] {
  const folders = (process.env.PATH ?? '').split(':').filter(isAbsolute).map(realPath);
  return folders.filter((folder) => mounts.some(({ path }) => contains(path, folder)));
}

/** A guest with root can take away its own mounts, and reach a git directory that lies in a writable one. */
function writableOf({ worktree, gitDir, record }: Workspace, plan: BackendPlan, { isApp }: Spec): WritableFolders {
  const holdsGit = ({ path, readOnly }: Mount) => !readOnly && gitDir !== undefined && contains(path, gitDir);
  const isExposed = plan.canUnmount === true && plan.mounts.some(holdsGit);
  const seesSubmodules = !plan.guest.git?.stores;
  return { worktree, gitDir, record, isApp, isPrivate: !isExposed, seesRecords: isExposed, seesSubmodules };
}

/** Decides what one sandbox holds and reaches, and refuses what is unsafe. It writes nothing. */
export function planSandbox(
  site: Ground,
  wanted: Spec,
  name: string,
  gatePort = MADE_UP_PORT,
  attachment = site.services?.preview(attachmentRequest(site, name, gatePort)),
): Plan {
  const { settings, backend, workspace, services } = site;
  const spec = combine<Spec>(backend.spec, wanted, services?.sensitive);
  const { readOnly = false, secrets = [] } = spec;
  const repos = workspace ? repoNames(workspace, settings.dataHome) : [];
  const stored = parseHostPorts(storedHosts(settings.stateDir, repos));
  // The gate alone holds a web host's rule, so that it can be taken back. Plain TCP needs the backend's help.
  const named = [...(spec.allow ?? []), ...parseHostPorts(settings.secret.flatMap(({ hosts }) => hosts))];
  named.forEach(refuseIfOpensLoopback);
  const closed = [...new Set(spec.closed)];
  const allow = [
    ...named,
    ...stored.filter((entry) => !opensLoopback(entry) && (isThisHost(entry.host) || !isLowPort(entry))),
  ];
  const context = attachment?.context ?? '';
  const runDir = runDirOf(settings.stateDir, name);
  const own = workspace ? workspaceMounts(settings.stateDir, workspace, spec) : { mounts: [] };
  const operators = extraMounts(settings.mount).map((mount) => ({ ...mount, readOnly: mount.readOnly || readOnly }));
  const extra = [...(attachment?.mounts ?? []), ...operators];
  const mounts = orderMounts([
    ...own.mounts,
    ...(spec.mounts ?? []),
    ...extra,
    { path: guestDir(runDir), readOnly: true },
  ]);
  const trusted: LabelledPaths = [
    ['the launcher', distDir],
    ['the launcher', packageFile('bin')],
    ['the launcher', packageFile('kits')],
    ["the launcher's Node", process.execPath],
    ['the settings file', settings.config],
    ...settings.kit.filter((kit) => kit.startsWith('/')).map((kit): LabelledPaths[number] => ['a kit', kit]),
  ];

  const servers = [...(spec.endpoints ?? []), ...(attachment?.endpoints ?? [])];
  const endpoints = [...servers, ...allow.filter(({ host }) => isThisHost(host)).map(asEndpoint)];
  const taken = settings.publish.find((each) =>
    endpoints.some(({ host, port }) => isThisHost(host) && (port === each.port || port === each.hostPort)),
  );
  if (taken) {
    const what = `--publish ${taken.hostPort}:${taken.port} names a port at which the sandbox reaches a server of the host.`;
    throw new Failure(Exit.usage, what, 'Choose another port.');
  }
  const spelled = [
    ...(workspace?.links ?? []),
    ...(spec.links ?? []),
    ...settings.mount.flatMap(({ path }) => linksAlong(path)),
  ];
  const plan = backend.plan({
    name,
    runDir,
    mounts,
    git: own.git,
    links: spelled,
    endpoints: uniqueBy(endpoints, ({ host, port }) => `${isThisHost(host) ? '' : host}:${port}`),
    allow: uniqueBy(
      allow.filter(({ host }) => !isThisHost(host)),
      formatHostPort,
    ),
    stored,
    closed,
    gatePort,
    context,
  });
  // A backend adds mounts of its own, and turns others into copies.
  checkMounts(
    [...mounts, ...plan.mounts],
    [...privatePaths(settings), ...(spec.unseen ?? [])],
    [...trusted, ...(spec.trusted ?? [])],
  );

  const links = spelled.filter((link) => !plan.mounts.some((mount) => contains(mount.path, link.path)));
  const usai = spec.vendors?.length
    ? { hosts: spec.vendors, url: settings.usaiUrl, model: settings.usaiModel, key: usaiKey(settings.usaiKeyFile) }
    : undefined;
  return {
    ...plan,
    format: PLAN_FORMAT,
    name,
    backend: backend.name,
    runDir,
    startTimeoutMs: Math.max(settings.createTimeout, 5000),
    gate: {
      rules: named.map(formatHostPort),
      ask: spec.ask?.length ? spec.ask : undefined,
      servers: servers.map(formatHostPort),
      keyHosts: secrets.flatMap(({ hosts }) => hosts),
      closed,
      repos,
      appIn: spec.isApp ? undefined : workspace?.worktree,
      direct: plan.direct,
      alsoOpen: plan.alsoOpen,
      secrets: [...settings.secret, ...secrets],
      usai,
      authorities: spec.authorities?.length ? spec.authorities : undefined,
    },
    keptFolders: own.git ? [own.git.source] : [],
    // Only sbx reads a kit's agentContext, so every guest also gets it as a file.
    files: { ...plan.files, ...(context && { [contextFile(runDir)]: context }) },
    hide: workspace && settings.hide.length > 0 ? { worktree: workspace.worktree, globs: settings.hide } : undefined,
    jobEnv: { ...spec.env, ...attachment?.env, ...(context && { AGOR_SANDBOX_CONTEXT: contextFile(runDir) }) },
    copies: { ...guestFiles(runDir), ...plan.copies },
    guest: {
      ...plan.guest,
      path: [...new Set([...mountedOnPath(mounts), ...(spec.bins ?? [])])],
      homeFiles: spec.homeFiles,
      pnpmStore: spec.pnpmStore,
      links: uniqueBy([...links, ...plan.guest.links], ({ path }) => path),
    },
    guard: workspace && !readOnly ? writableOf(workspace, plan, spec) : undefined,
  };
}
