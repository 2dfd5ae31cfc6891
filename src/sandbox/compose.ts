import { basename, isAbsolute } from 'node:path';
import type { Backend } from '../backends/driver.ts';
import { Exit, Failure } from '../base/failure.ts';
import { distDir, packageFile } from '../base/package.ts';
import { contains, linksAlong, realPath } from '../base/paths.ts';
import { contextFile, guestDir, guestFiles, runDirOf } from '../model/layout.ts';
import type { Endpoint, SandboxPlan } from '../model/plan.ts';
import { opensLoopback, refuseIfOpensLoopback, type ToolAuthority } from '../model/rules.ts';
import { repoNames, storedHosts } from '../model/stored-rules.ts';
import { formatHostPort, type HostPort, isLowPort, isThisHost, parseHostPorts } from '../net/hosts.ts';
import type { GuestLink, HomeFile } from '../protocol/job.ts';
import {
  checkMounts,
  extraMounts,
  type LabelledPaths,
  orderMounts,
  privatePaths,
  workspaceMounts,
} from '../repo/mounts.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Mount, Settings } from '../settings/settings.ts';
import type { Attachment } from './services.ts';

/** What a task or a box wants of its sandbox, besides what the settings give every one. */
export interface Needs {
  name: string;
  gatePort: number;
  workspace?: Workspace;
  readOnly?: boolean;
  /** At real paths. */
  mounts?: Mount[];
  links?: GuestLink[];
  /** Variables, folders for PATH and files of every job. */
  env?: Record<string, string>;
  bins?: string[];
  homeFiles?: HomeFile[];
  pnpmStore?: string;
  endpoints?: Endpoint[];
  allow?: HostPort[];
  /** The daemon's addresses, as HOST:PORT, which no rule may open. */
  closed?: string[];
  authorities?: ToolAuthority[];
  /** The APIs that USAi stands in for. */
  vendors?: string[];
  /** Programs that the host runs, which no writable mount may hold. */
  trusted?: LabelledPaths;
  /** Files that no mount may hold. */
  secret?: LabelledPaths;
  attachment?: Attachment;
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

/** Decides what one sandbox holds and reaches, and refuses what is unsafe. It writes nothing. */
export function planSandbox(settings: Settings, backend: Backend, needs: Needs): SandboxPlan {
  const { name, workspace, attachment, readOnly = false } = needs;
  const repos = workspace ? repoNames(workspace, settings.dataHome) : [];
  const stored = parseHostPorts(storedHosts(settings.stateDir, repos));
  // The gate alone holds a web host's rule, so that it can be taken back. Plain TCP needs the backend's help.
  const named = [...(needs.allow ?? []), ...parseHostPorts(settings.secret.flatMap(({ hosts }) => hosts))];
  named.forEach(refuseIfOpensLoopback);
  const closed = [...new Set(needs.closed)];
  const allow = [
    ...named,
    ...stored.filter((entry) => !opensLoopback(entry) && (isThisHost(entry.host) || !isLowPort(entry))),
  ];
  const context = attachment?.context ?? '';
  const runDir = runDirOf(settings.stateDir, name);
  const own = workspace ? workspaceMounts(workspace, readOnly) : { mounts: [], missing: [] };
  const operators = extraMounts(settings.mount).map((mount) => ({ ...mount, readOnly: mount.readOnly || readOnly }));
  const extra = [...(attachment?.mounts ?? []), ...operators];
  const mounts = orderMounts([
    ...own.mounts,
    ...(needs.mounts ?? []),
    ...extra,
    { path: guestDir(runDir), readOnly: true },
  ]);
  const trusted: LabelledPaths = [
    ['the launcher', distDir],
    ['the launcher', packageFile('bin')],
    ['the launcher', packageFile('kits')],
    ["the launcher's Node", process.execPath],
    [basename(backend.program ?? ''), backend.program],
    ['the settings file', settings.config],
    ...settings.kit.filter((kit) => kit.startsWith('/')).map((kit): LabelledPaths[number] => ['a kit', kit]),
  ];

  const servers = [...(needs.endpoints ?? []), ...(attachment?.endpoints ?? [])];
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
    ...(needs.links ?? []),
    ...settings.mount.flatMap(({ path }) => linksAlong(path)),
  ];
  const plan = backend.plan({
    name,
    runDir,
    mounts,
    records: own.records,
    links: spelled,
    endpoints: uniqueBy(endpoints, ({ host, port }) => `${isThisHost(host) ? '' : host}:${port}`),
    allow: uniqueBy(
      allow.filter(({ host }) => !isThisHost(host)),
      formatHostPort,
    ),
    stored,
    closed,
    gatePort: needs.gatePort,
    context,
  });
  const logins = (backend.logins ?? []).map((path): LabelledPaths[number] => ["the backend's login", path]);
  // A backend adds mounts of its own, and turns others into copies.
  checkMounts(
    [...mounts, ...plan.mounts],
    [...privatePaths(settings), ...logins, ...(needs.secret ?? [])],
    [...trusted, ...(needs.trusted ?? [])],
  );

  const links = spelled.filter((link) => !plan.mounts.some((mount) => contains(mount.path, link.path)));
  const key = { name: 'USAI_API_KEY', hosts: [], file: settings.usaiKeyFile };
  const usai = needs.vendors?.length
    ? { hosts: needs.vendors, url: settings.usaiUrl, model: settings.usaiModel, key }
    : undefined;
  const seesRecords = !backend.hidesFolders || own.records === undefined;
  return {
    ...plan,
    name,
    backend: backend.name,
    runDir,
    startTimeoutMs: Math.max(settings.createTimeout, 5000),
    gate: {
      rules: named.map(formatHostPort),
      servers: servers.map(formatHostPort),
      closed,
      repos,
      direct: plan.direct,
      alsoOpen: plan.alsoOpen,
      secrets: settings.secret,
      usai,
      authorities: needs.authorities?.length ? needs.authorities : undefined,
    },
    keptFolders: own.missing,
    // Only sbx reads a kit's agentContext, so every guest also gets it as a file.
    files: { ...plan.files, ...(context && { [contextFile(runDir)]: context }) },
    hide: workspace && settings.hide.length > 0 ? { worktree: workspace.worktree, globs: settings.hide } : undefined,
    jobEnv: { ...needs.env, ...attachment?.env, ...(context && { AGOR_SANDBOX_CONTEXT: contextFile(runDir) }) },
    copies: { ...guestFiles(runDir), ...plan.copies },
    guest: {
      ...plan.guest,
      path: [...new Set([...mountedOnPath(mounts), ...(needs.bins ?? [])])],
      homeFiles: needs.homeFiles,
      pnpmStore: needs.pnpmStore,
      links: uniqueBy([...links, ...plan.guest.links], ({ path }) => path),
    },
    guard:
      workspace && !readOnly
        ? { worktree: workspace.worktree, gitDir: workspace.gitDir, record: workspace.record, seesRecords }
        : undefined,
  };
}
